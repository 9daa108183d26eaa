//! The known sites, inviting and revoking them, and scripted ants.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use smartgrid_api::{InviteView, SiteView};
use smartgrid_datastore::meet::scripted::{OwnRelease, OwnReleases, ReleaseOutcome, Releases};
use smartgrid_datastore::meet::{Site, Twins};
use smartgrid_magate::{MaGate, Terms};
use smartgrid_proto::message::scripted::Release;
use smartgrid_proto::{
    Advert, Credentials, Revocation, Revocations, Signed, SiteName, Stamp, Voucher,
};
use tracing::info;

use super::Scheduler;
use crate::Result;
use crate::sites::view::{invite_view, learned_view, site_view};

impl Scheduler {
    /// The known sites, this one first.
    pub(crate) async fn sites(&self) -> Result<Vec<Site>> {
        self.ask(|_, store, _| Site::all(store)).await
    }

    /// The known sites by name, with what this node has learned of each.
    pub(crate) async fn site_views(&self, revoked: Revocations) -> Result<Vec<SiteView>> {
        let views = self.ask(move |magate, store, _| {
            let all = Site::all(store);
            let view = |site: &Site| {
                let (record, fitness) = magate.learned(site.advert.site());
                let is_member = revoked.admits(&site.advert.credentials);
                site_view(
                    store,
                    site,
                    learned_view(record, fitness),
                    is_member,
                    all[0].advert.is_with(&site.advert),
                )
            };
            Vec::from_iter(all.iter().map(view))
        });
        let mut views = views.await?;
        views.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(views)
    }

    /// The two adverts of each site that runs in two places.
    pub(crate) async fn twins(&self) -> Result<Vec<[Signed<Advert>; 2]>> {
        self.ask(|_, store, _| store.rows::<Twins>().map(|(_, it)| it.clone()).collect()).await
    }

    pub(crate) async fn invite(
        &self,
        voucher: Voucher,
        terms: Terms,
        group: Option<smartgrid_proto::SiteName>,
    ) -> Result<()> {
        self.ask(move |magate, store, _| magate.invite(store, voucher, terms, group)).await
    }

    /// The invites that still work.
    pub(crate) async fn invites(&self) -> Result<Vec<InviteView>> {
        self.try_ask(|_, store, _| {
            let open = MaGate::open_invites(store, SystemTime::now().into())?;
            Ok(open.iter().map(|invite| invite_view(store, invite)).collect())
        })
        .await
    }

    /// Returns the invite that had this id, if any did and still worked.
    pub(crate) async fn withdraw_invite(&self, id: String) -> Result<Option<InviteView>> {
        self.try_ask(move |_, store, _| {
            let open = MaGate::open_invites(store, SystemTime::now().into())?;
            Ok(open.iter().find(|it| InviteView::id(it.hash) == id).map(|invite| {
                info!(%id, "invite withdrawn");
                MaGate::withdraw_invite(store, invite.hash);
                invite_view(store, invite)
            }))
        })
        .await
    }

    /// The site of this name that this node has invited, even if it is long gone.
    pub(crate) async fn invitee(&self, name: SiteName) -> Result<Option<Credentials>> {
        Ok(self.ask(move |magate, store, _| magate.invitee(store, &name)).await??)
    }

    pub(crate) async fn record_revocation(&self, revocation: Signed<Revocation>) -> Result<()> {
        self.ask(move |magate, store, now| magate.revoked(store, now, &revocation, &[])).await
    }

    pub(crate) async fn release_ants(
        &self,
        source: String,
        arguments: BTreeMap<String, String>,
        terms: smartgrid_script::Terms,
    ) -> Result<Stamp> {
        self.ask(move |magate, store, now| magate.release(store, now, source, arguments, terms))
            .await
    }

    pub(crate) async fn release_state(&self, stamp: Stamp) -> Result<ReleaseState> {
        self.ask(move |_, store, _| match store.row::<OwnReleases>(&stamp) {
            Some(OwnRelease { release, outcome: Some(end) }) => {
                ReleaseState::Done(release.clone(), Arc::clone(end))
            }
            None if store.row::<Releases>(&stamp).is_none() => ReleaseState::Unknown,
            _ => ReleaseState::UnderWay,
        })
        .await
    }
}

/// How far a release of scripted ants has come.
pub(crate) enum ReleaseState {
    Unknown,
    UnderWay,
    Done(Signed<Release>, Arc<ReleaseOutcome>),
}
