//! Change triggers: how one part of a node wakes another.

use std::any::{Any, TypeId};
use std::collections::BTreeSet;
use std::marker::PhantomData;

use crate::Table;

/// A subscriber that lets more changed rows than this gather must rescan instead.
const MAX_LAG: usize = 4096;

/// A subscription to one table's changes, read with [`Store::changes`](crate::Store::changes).
#[derive(Debug)]
pub struct Trigger<T> {
    index: usize,
    table: PhantomData<fn() -> T>,
}

/// What changed in a table since its trigger was last read.
#[derive(Debug, PartialEq, Eq)]
pub enum Changes<K> {
    /// These rows were written or deleted.
    Rows(BTreeSet<K>),
    /// Any row may have been: the subscriber is new, or has lagged.
    Rescan,
}

struct Subscription {
    table: TypeId,
    fired: bool,
    /// The `Changes` of the table's key type.
    changes: Box<dyn Any + Send>,
}

#[derive(Default)]
pub(crate) struct Triggers(Vec<Subscription>);

impl Triggers {
    pub(crate) fn watch<T: Table>(&mut self) -> Trigger<T> {
        let changes = Box::new(Changes::<T::Key>::Rescan);
        self.0.push(Subscription { table: TypeId::of::<T>(), fired: true, changes });
        Trigger { index: self.0.len() - 1, table: PhantomData }
    }

    pub(crate) fn fire<T: Table>(&mut self, key: &T::Key) {
        for subscription in self.0.iter_mut().filter(|each| each.table == TypeId::of::<T>()) {
            subscription.fired = true;
            match subscription.changes::<T>() {
                Changes::Rows(rows) if rows.len() < MAX_LAG => drop(rows.insert(key.clone())),
                lagging => *lagging = Changes::Rescan,
            }
        }
    }

    pub(crate) fn take<T: Table>(&mut self, trigger: &Trigger<T>) -> Option<Changes<T::Key>> {
        let subscription = &mut self.0[trigger.index];
        std::mem::take(&mut subscription.fired)
            .then(|| std::mem::replace(subscription.changes::<T>(), Changes::Rows(BTreeSet::new())))
    }

    pub(crate) fn any_fired(&self) -> bool {
        self.0.iter().any(|subscription| subscription.fired)
    }
}

impl Subscription {
    fn changes<T: Table>(&mut self) -> &mut Changes<T::Key> {
        self.changes.downcast_mut().expect("a trigger is used with the store that made it")
    }
}
