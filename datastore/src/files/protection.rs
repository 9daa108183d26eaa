//! Keeping new files from being dropped before whatever needs them has said so.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use super::FileStore;

/// While this exists, no file that has been added or used since its making counts as idle.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Protection(Option<Arc<SystemTime>>);

#[derive(Debug, Default)]
pub(super) struct Protections(Mutex<Vec<Weak<SystemTime>>>);

impl Protections {
    fn live(&self) -> MutexGuard<'_, Vec<Weak<SystemTime>>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|since| since.strong_count() > 0);
        all
    }
}

impl FileStore {
    /// Take this before adding files, and keep it until a job or an attempt names them.
    pub fn protect_new_files(&self) -> Protection {
        let since = Arc::new(SystemTime::now());
        self.protections.live().push(Arc::downgrade(&since));
        Protection(Some(since))
    }

    /// A file that was last used before this time, and that nothing names, can go.
    pub fn protected_since(&self) -> SystemTime {
        let now = SystemTime::now();
        self.protections
            .live()
            .iter()
            .filter_map(Weak::upgrade)
            .fold(now, |first, it| first.min(*it))
    }
}
