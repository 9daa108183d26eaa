//! Choosing the site that a file comes from: the one that was asked, or one that it names.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use smartgrid_datastore::FileStore;
use smartgrid_proto::SiteId;
use smartgrid_proto::message::{Ask, MAX_AVOIDED};
use tokio::time::Instant;
use tracing::debug;

use super::download::{Setback, Supplier};
use super::{Front, PullError, Want};
use crate::{Network, lock};

/// After this many other sites have failed it, a file comes from its home.
const MAX_REFERRALS: usize = 8;
/// A site that could not be reached, was too slow, or has sent wrong bytes, is not asked again for this long.
const SHUNNED_FOR: Duration = Duration::from_secs(600);

/// The sites that are not asked for other homes' files, and until when.
#[derive(Debug, Default)]
pub(super) struct Shunned(Mutex<BTreeMap<SiteId, Instant>>);

impl Shunned {
    fn add(&self, site: SiteId) {
        lock(&self.0).insert(site, Instant::now() + SHUNNED_FOR);
    }

    fn all(&self) -> Vec<SiteId> {
        let mut all = lock(&self.0);
        all.retain(|_, until| Instant::now() < *until);
        all.keys().copied().collect()
    }
}

impl Network {
    /// Brings a file into the store. If that fails, what came of a large one stays for next time.
    pub(super) async fn obtain(
        &self,
        files: &FileStore,
        want: Want,
        front: &Front,
    ) -> Result<(), PullError> {
        let (shunned, mut failed) = (&self.0.pulls.shunned, Vec::new());
        loop {
            let avoid = failed.iter().copied().chain(shunned.all()).take(MAX_AVOIDED).collect();
            let takes_referral = want.is_from_owner() && failed.len() < MAX_REFERRALS;
            let ask = if takes_referral { Ask::BytesOrReferral { avoid } } else { Ask::Bytes };
            let first = Supplier { site: want.from, ask, may_wait: false };
            let referral = match self.download(files, want, &first, front).await {
                Ok(()) => return Ok(()),
                Err(Setback::Referred(referral)) if takes_referral => referral,
                Err(Setback::Failed(error)) => return Err(error),
                Err(_) => return Err(PullError::Unavailable),
            };
            let site = referral.advert.site();
            failed.push(site);
            if self.book().check_advert(&referral.advert).is_err() || shunned.all().contains(&site)
            {
                continue;
            }
            let other = Supplier {
                site,
                ask: Ask::Permitted(referral.permit),
                may_wait: referral.may_wait,
            };
            match self.download(files, want, &other, front).await {
                Ok(()) => return Ok(()),
                Err(Setback::Failed(error @ (PullError::Unwanted | PullError::Disk(_)))) => {
                    return Err(error);
                }
                Err(Setback::Failed(PullError::Unavailable)) => {}
                Err(_) => shunned.add(site),
            }
            debug!(job = %want.job, peer = %site.tag(), "a site has not given a file that it was said to have");
        }
    }
}
