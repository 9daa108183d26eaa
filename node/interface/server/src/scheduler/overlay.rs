//! The community as a graph, as far as this node knows it.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_api::{OverlayView, TrafficView};
use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{Claim, Claims, Liveness, Neighbours, SMALL_COMMUNITY, Sites};
use smartgrid_magate::Traffic;
use smartgrid_proto::SiteId;

use super::Scheduler;
use crate::Result;

impl Scheduler {
    pub(crate) async fn overlay(&self) -> Result<OverlayView> {
        self.ask(|magate, store, _| {
            let own = store.rows::<Neighbours>().map(|(&site, ())| ordered(magate.id(), site));
            let traffic = magate.traffic().into_iter().map(|((home, site), traffic)| {
                let Traffic { waiting, running } = traffic;
                TrafficView { home, site, waiting, running }
            });
            OverlayView {
                links: own.chain(links_between(&live_claims(store))).collect(),
                traffic: traffic.collect(),
            }
        })
        .await
    }
}

/// The other live sites, each with what it has said of its links if that is kept up to date.
fn live_claims(store: &Store) -> BTreeMap<SiteId, Option<&Claim>> {
    let live = store.rows::<Sites>().filter(|(_, site)| site.liveness == Liveness::Up);
    let live = Vec::from_iter(live.map(|(&site, _)| site));
    let is_current =
        |site| live.len() <= SMALL_COMMUNITY || store.row::<Neighbours>(site).is_some();
    live.iter()
        .map(|site| (*site, store.row::<Claims>(site).filter(|_| is_current(site))))
        .collect()
}

/// The links that one end claims, and that the other has not denied since.
fn links_between(claims: &BTreeMap<SiteId, Option<&Claim>>) -> BTreeSet<[SiteId; 2]> {
    let by_tag = BTreeMap::from_iter(claims.keys().map(|&site| (site.tag(), site)));
    let mut links = BTreeSet::new();
    for (&site, claim) in claims.iter().filter_map(|(site, claim)| Some((site, (*claim)?))) {
        let denies = |it: &Claim| it.since >= claim.since && !it.links.contains(&site.tag());
        let others = claim.links.iter().filter_map(|tag| by_tag.get(tag).copied());
        let agreed = others.filter(|other| *other != site && !claims[other].is_some_and(denies));
        links.extend(agreed.map(|other| ordered(site, other)));
    }
    links
}

fn ordered(one: SiteId, other: SiteId) -> [SiteId; 2] {
    [one.min(other), one.max(other)]
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use smartgrid_proto::{Keypair, Time};

    use super::*;

    #[test]
    fn where_the_ends_of_a_link_differ_the_later_claim_holds() {
        let [a, b, unknown] = [1, 2, 3].map(|seed| SiteId(Keypair::from_seed([seed; 32]).public()));
        let claim = |sites: &[SiteId], second| Claim {
            links: sites.iter().map(SiteId::tag).collect(),
            since: Time::START + Duration::from_secs(second),
        };
        let links = |of_b: Option<Claim>| {
            let of_a = claim(&[b, unknown], 5);
            Vec::from_iter(links_between(&[(a, Some(&of_a)), (b, of_b.as_ref())].into()))
        };
        assert_eq!(links(None), [ordered(a, b)]);
        assert_eq!(links(Some(claim(&[], 4))), [ordered(a, b)]);
        assert_eq!(links(Some(claim(&[a], 6))), [ordered(a, b)]);
        assert!(links(Some(claim(&[], 6))).is_empty());
    }
}
