//! The core time that this site has given to each other, and taken from it.

use serde::{Deserialize, Serialize};
use smartgrid_datastore::meet::Sites;
use smartgrid_datastore::{Result, Store, table};
use smartgrid_proto::{Outcome, SiteId, SiteName};

use crate::context::Context;

table! {
    Accounts: SiteId => Usage, in Usage;
}

/// The account with one site. An attempt counts when it ends, with its cores for all its time.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The site's name, if that was known.
    pub name: Option<SiteName>,
    /// The core-milliseconds that its jobs have had here.
    pub given: u64,
    /// Those that this home's jobs have had there, by its word.
    pub taken: u64,
}

impl Usage {
    /// The core time given to and taken from each site, this one included.
    pub fn all(store: &Store) -> Result<Vec<(SiteId, Self)>> {
        store.scan::<Accounts>(.., usize::MAX)
    }

    /// Adds an attempt to one side of the account with a site.
    pub(crate) fn book(
        cx: &mut Context,
        site: SiteId,
        side: fn(&mut Self) -> &mut u64,
        cores: u32,
        outcome: &Outcome,
    ) {
        let millis = u64::try_from(outcome.usage.wall.duration().as_millis()).unwrap_or(u64::MAX);
        let Some(Ok(account)) = (millis > 0).then(|| cx.store.get::<Accounts>(&site)) else {
            return;
        };
        let mut account = account.unwrap_or_default();
        let own = || (site == cx.me()).then(|| cx.settings.name());
        let known = || cx.store.row::<Sites>(&site).map(|known| known.advert.name());
        account.name = account.name.or_else(|| own().or_else(known).cloned());
        let sum = side(&mut account);
        *sum = sum.saturating_add(millis.saturating_mul(cores.into()));
        cx.store.put::<Accounts>(&site, &account);
    }
}
