//! Sets of a batch's tasks that stay small however many they hold.

use std::ops::Range;

use rangemap::RangeSet;

/// Positions in a batch.
#[derive(Debug, Clone, Default)]
pub(super) struct Positions {
    set: RangeSet<u64>,
    count: u64,
}

impl Positions {
    pub(super) fn of(range: Range<u64>) -> Self {
        let mut positions = Self::default();
        positions.insert(range);
        positions
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn contains(&self, position: u64) -> bool {
        self.set.contains(&position)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = u64> + '_ {
        self.ranges().flatten()
    }

    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.set.iter().cloned()
    }

    pub(super) fn insert(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.count += range.end - range.start - self.count_within(&range);
            self.set.insert(range);
        }
    }

    pub(super) fn remove(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.count -= self.count_within(&range);
            self.set.remove(range);
        }
    }

    /// Puts one position in, or takes it out.
    pub(super) fn set(&mut self, position: u64, is_in: bool) {
        let only = position..position + 1;
        if is_in { self.insert(only) } else { self.remove(only) }
    }

    pub(super) fn add_all(&mut self, others: &Self) {
        others.ranges().for_each(|range| self.insert(range));
    }

    pub(super) fn remove_all(&mut self, others: &Self) {
        others.ranges().for_each(|range| self.remove(range));
    }

    /// Those that are also among the others. It costs in proportion to these, not to the others.
    pub(super) fn among(&self, others: &Self) -> Self {
        let mut both = Self::default();
        for range in self.ranges() {
            others.within(&range).for_each(|range| both.insert(range));
        }
        both
    }

    fn within<'a>(&'a self, range: &'a Range<u64>) -> impl Iterator<Item = Range<u64>> + 'a {
        let clip = |other: &Range<u64>| other.start.max(range.start)..other.end.min(range.end);
        self.set.overlapping(range).map(clip)
    }

    fn count_within(&self, range: &Range<u64>) -> u64 {
        self.within(range).map(|range| range.end - range.start).sum()
    }
}
