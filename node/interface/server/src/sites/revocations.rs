//! The routes that put a site out of the community.
//!
//! A revocation is drafted first and then handed in, so that a root key can sign it in between
//! without ever reaching the node.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use smartgrid_api::{DraftRequest, RevokeRequest, Revoked};
use smartgrid_proto::{Credentials, Revocation, SiteId, Untrusted};

use crate::http::{JsonArg, NodeState};
use crate::{ApiError, Node, Result};

/// The credentials of the known sites that are members.
async fn members(node: &Node) -> Result<Vec<Credentials>> {
    let (sites, revoked) = (node.scheduler.sites().await?, node.network.revocations());
    let credentials = sites.into_iter().map(|site| site.advert.credentials.clone());
    Ok(credentials.filter(|it| revoked.admits(it)).collect())
}

/// The site that follows `inviter` in these credentials' chain of invitations, if it is in that.
fn invited_by(inviter: SiteId, credentials: &Credentials) -> Option<SiteId> {
    let sites = credentials.chain().map(|certificate| certificate.site);
    sites.skip_while(|&site| site != inviter).nth(1)
}

pub(crate) async fn draft(
    node: NodeState,
    request: JsonArg<DraftRequest>,
) -> Result<Json<Revocation>> {
    let Json(DraftRequest { site: word, with_invitees, by }) = request?;
    let (members, revoked) = (members(&node).await?, node.network.revocations());
    let is_meant =
        |it: &&Credentials| it.certificate().site.answers_to(&it.certificate().name, &word);
    let mut meant = Vec::from_iter(members.iter().filter(is_meant).cloned());
    if let (true, Ok(name)) = (meant.is_empty(), word.parse()) {
        meant.extend(node.scheduler.invitee(name).await?);
    }
    if meant.is_empty() {
        let out = revoked.iter().map(|it| &it.credentials).filter(is_meant);
        meant.extend(
            BTreeMap::from_iter(out.map(|it| (it.certificate().site, it.clone()))).into_values(),
        );
    }
    let credentials = match <[Credentials; 1]>::try_from(meant) {
        Ok([only]) if with_invitees || revoked.admits(&only) => only,
        Ok(_) => {
            return Err(ApiError::invalid(format!("{word} has been revoked already"))
                .hint("with --with-invitees, the sites that it invited go too"));
        }
        Err(all) if all.is_empty() => {
            return Err(ApiError::not_found(format!("no known member is called {word}"))
                .hint("`smartgrid sites` lists them; one that has long been down is known only to its inviter"));
        }
        Err(_) => {
            return Err(ApiError::invalid(format!("several sites are called {word}"))
                .hint("name one by its id"));
        }
    };
    let invitees = members.iter().filter_map(|it| invited_by(credentials.certificate().site, it));
    let spared = if with_invitees { BTreeSet::new() } else { invitees.collect() };
    Ok(Json(revoked.draft(credentials, spared, by.unwrap_or(node.key.public()))))
}

pub(crate) async fn revoke(
    node: NodeState,
    request: JsonArg<RevokeRequest>,
) -> Result<Json<Revoked>> {
    let revocation = match request?.0 {
        RevokeRequest::Draft(draft) => node.key.sign(*draft),
        RevokeRequest::Signed(signed) => signed,
    };
    let (before, site) = (members(&node).await?, revocation.credentials.certificate().clone());
    let mut withdrawn = node.scheduler.invites().await?;
    node.network.revoke(revocation.clone()).map_err(|cause| {
        let problem = ApiError::forbidden(format!("{} cannot be revoked here: {cause}", site.name));
        match cause {
            Untrusted::NotEntitled => problem.hint("run it at the site that invited it, or at the founder, or with the community's --root-key"),
            _ => problem,
        }
    })?;
    // The answer must wait until it is on disk.
    node.scheduler.record_revocation(revocation).await?;
    let open = node.scheduler.invites().await?;
    withdrawn.retain(|invite| {
        invite.joined.iter().any(|it| it.id == site.site)
            && open.iter().all(|it| it.id != invite.id)
    });

    let revoked = node.network.revocations();
    let below = before.iter().filter(|member| invited_by(site.site, member).is_some());
    let (spared, fallen): (Vec<_>, Vec<_>) = below.partition(|member| revoked.admits(member));
    let names = |all: Vec<&Credentials>| {
        let mut names = Vec::from_iter(all.iter().map(|it| it.certificate().name.clone()));
        names.sort();
        names
    };
    let (spared, fallen) = (names(spared), names(fallen));
    Ok(Json(Revoked { name: site.name, id: site.site, spared, fallen, withdrawn }))
}
