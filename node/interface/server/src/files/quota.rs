//! How much each user may have uploaded, so that none can fill the node's disk.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use smartgrid_api::Code;
use smartgrid_datastore::Room;
use smartgrid_proto::{Size, UserName};
use tokio::sync::watch;

use crate::{ApiError, Node, Result};

/// The quota of each of a node's users.
#[derive(Debug)]
pub struct UserQuota {
    setting: watch::Receiver<Option<Size>>,
    /// Those of the users whose uploads are under way.
    allowances: Mutex<BTreeMap<UserName, Weak<Allowance>>>,
}

/// What a user's uploads that run side by side have between them.
#[derive(Debug)]
pub(crate) struct Allowance {
    limit: Size,
    held: AtomicU64,
}

/// Tells one caller's unfinished uploads from another's.
pub(crate) fn sender(user: Option<&UserName>) -> String {
    user.map_or_else(|| "operator".into(), |user| user.hash().to_string())
}

impl UserQuota {
    /// Without a setting, a user may hold as much as they leave free.
    pub fn new(setting: watch::Receiver<Option<Size>>) -> Self {
        Self { setting, allowances: Mutex::default() }
    }

    /// The most that a user may hold who now holds this much.
    pub(crate) fn limit(&self, room: &Room, held: Size) -> Size {
        let free = || room.free().map_or(0, |(free, _)| free.0);
        self.setting.borrow().unwrap_or_else(|| Size((held.0 + free()) / 2))
    }
}

impl Node {
    pub(crate) async fn allowance(&self, user: &UserName) -> Result<Arc<Allowance>> {
        let finished = self.scheduler.uploaded_by(user.clone()).await?;
        let held = finished.0 + self.files.unfinished(&sender(Some(user)))?.0;
        let mut all = self.quota.allowances.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, allowance| allowance.strong_count() > 0);
        let allowance = all.get(user).and_then(Weak::upgrade).unwrap_or_else(|| {
            Arc::new(Allowance {
                limit: self.quota.limit(&self.room, Size(held)),
                held: held.into(),
            })
        });
        all.insert(user.clone(), Arc::downgrade(&allowance));
        Ok(allowance)
    }
}

impl Allowance {
    /// Fails unless so many more bytes fit.
    pub(crate) fn check(&self, more: u64) -> Result<()> {
        let total = Size(self.held.load(Ordering::Relaxed).saturating_add(more));
        if total <= self.limit {
            return Ok(());
        }
        let limit = self.limit.rounded();
        Err(ApiError::new(
            Code::TooLarge,
            format!("your files at this node would pass your quota of {limit}"),
        )
        .hint("send less, or ask its operator, who can free room with `smartgrid storage`"))
    }

    /// Counts what is read, and fails once that is too much.
    pub(crate) fn meter<'a>(&'a self, content: &'a mut dyn Read) -> impl Read + 'a {
        Metered(self, content)
    }
}

struct Metered<'a>(&'a Allowance, &'a mut dyn Read);

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.1.read(buffer)?;
        self.0.held.fetch_add(count as u64, Ordering::Relaxed);
        self.0.check(0).map(|()| count).map_err(Into::into)
    }
}
