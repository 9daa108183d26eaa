//! The site's cores, memory and GPUs, and which of them are taken.

use std::collections::BTreeMap;

use smartgrid_proto::{AllocationId, Capacity, Load, Needs, Shape, Size, Slot};

use super::allocations::BatchAllocations;

/// Counts what is taken rather than what is free: after a restart with smaller settings, the
/// tasks that still run may hold more than the site now has.
#[derive(Debug, Default)]
pub(crate) struct Pool {
    /// What the site has now, which its batch system and its monitors can change.
    pub(crate) capacity: Capacity,
    cores: u32,
    memory: u64,
    gpus: Holders<u32>,
    taken: Holders<AllocationId>,
    /// At a site with a batch system, a slot also takes one of these.
    pub(crate) allocations: Option<BatchAllocations>,
}

/// How many slots name each thing. After a restart two can: that of an attempt whose end has yet
/// to be heard again, and that of the attempt which came after it.
#[derive(Debug)]
struct Holders<T>(BTreeMap<T, u32>);

impl<T> Default for Holders<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord + Copy> Holders<T> {
    fn add(&mut self, thing: T) {
        *self.0.entry(thing).or_default() += 1;
    }

    /// Says whether that has freed it.
    fn remove(&mut self, thing: T) -> bool {
        let left = self.0.remove(&thing).filter(|&count| count > 1);
        self.0.extend(left.map(|count| (thing, count - 1)));
        left.is_none()
    }
}

impl Pool {
    pub(super) fn new(capacity: Capacity, allocations: Option<BatchAllocations>) -> Self {
        Self { capacity, allocations, ..Self::default() }
    }
    pub(crate) fn free(&self) -> Load {
        Load {
            free_cores: self.capacity.cores.saturating_sub(self.cores),
            free_memory: Size(self.capacity.memory.0.saturating_sub(self.memory)),
            free_gpus: self.free_gpus().count() as u32,
            ..Load::default()
        }
    }

    /// Whether no more is taken than the site has, and no more than so many cores.
    pub(crate) fn is_within(&self, cores: u32) -> bool {
        self.cores <= cores.min(self.capacity.cores) && self.memory <= self.capacity.memory.0
    }

    fn free_gpus(&self) -> impl Iterator<Item = u32> + '_ {
        (0..self.capacity.gpus).filter(|gpu| !self.gpus.0.contains_key(gpu))
    }

    /// Takes a slot, for which the caller has seen room, unless it needs an allocation and none is
    /// idle.
    pub(crate) fn take(&mut self, needs: &Needs, shape: Option<Shape>) -> Option<Slot> {
        assert!(self.free().room_for(needs) > 0, "a site is never oversubscribed");
        let id = match &mut self.allocations {
            Some(allocations) => Some(allocations.take(shape?)?),
            None => None,
        };
        let gpus = self.free_gpus().take(needs.gpus as usize).collect();
        let slot = Slot { cores: needs.cores.max(1), memory: needs.memory, gpus, allocation: id };
        self.occupy(&slot);
        Some(slot)
    }

    /// Counts a slot that a task already runs in.
    pub(super) fn occupy(&mut self, slot: &Slot) {
        self.cores += slot.cores;
        self.memory += slot.memory.0;
        slot.gpus.iter().for_each(|&gpu| self.gpus.add(gpu));
        slot.allocation.inspect(|&id| self.taken.add(id));
        self.mark_allocation(slot, true);
    }

    pub(crate) fn give_back(&mut self, slot: &Slot) {
        self.cores -= slot.cores;
        self.memory -= slot.memory.0;
        slot.gpus.iter().for_each(|&gpu| _ = self.gpus.remove(gpu));
        if slot.allocation.is_some_and(|id| self.taken.remove(id)) {
            self.mark_allocation(slot, false);
        }
    }

    fn mark_allocation(&mut self, slot: &Slot, is_taken: bool) {
        if let Some((allocations, id)) = self.allocations.as_mut().zip(slot.allocation) {
            allocations.set_taken(id, is_taken);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_that_two_recovered_slots_name_is_free_only_when_both_are_given_back() {
        let mut pool = Pool::new(Capacity { cores: 4, gpus: 1, ..Capacity::default() }, None);
        let slot = pool.take(&Needs { gpus: 1, ..Needs::default() }, None).unwrap();
        pool.occupy(&slot);
        let free = [(); 2].map(|()| {
            pool.give_back(&slot);
            pool.free().free_gpus
        });
        assert_eq!(free, [0, 1]);
    }
}
