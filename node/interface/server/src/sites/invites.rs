//! The routes that make, list and withdraw invites.

use std::time::SystemTime;

use axum::Json;
use smartgrid_api::{InviteRequest, InviteView, Invited};
use smartgrid_datastore::meet::Liveness;
use smartgrid_magate::Terms;
use smartgrid_proto::{Address, Hash, Invite, Timestamp, Voucher};
use smartgrid_transport::random;

use crate::http::{JsonArg, NodeState, PathArg};
use crate::{ApiError, Node, Result};

/// How many members an invite names besides its inviter.
const OTHER_MEMBERS: usize = 3;

pub(crate) async fn invite(
    node: NodeState,
    request: JsonArg<InviteRequest>,
) -> Result<Json<Invited>> {
    let Json(request) = request?;
    check(&node, &request)?;
    let mut sites = node.scheduler.sites().await?.into_iter();
    let addresses = sites.next().map(|own| own.advert.addresses.clone()).unwrap_or_default();
    if addresses.is_empty() {
        return Err(ApiError::forbidden(
            "this node only dials out, so no new site can reach it to join",
        )
        .hint("run `smartgrid invite` at an inviter that listens"));
    }
    let is_local = addresses.iter().all(Address::is_loopback);
    let is_usable = |address: &&Address| is_local || !address.is_loopback();
    let live = sites.filter(|site| site.liveness == Liveness::Up);
    let others = live.filter_map(|site| site.advert.addresses.iter().find(is_usable).cloned());
    let others = others.take(OTHER_MEMBERS).collect();

    let InviteRequest { uses, expires, delegate } = request;
    let (voucher, expires) = (Voucher(random()), Timestamp::from(SystemTime::now()) + expires);
    node.scheduler.invite(voucher, Terms { expires, uses, delegate }).await?;

    let community = node.credentials.certificate().community;
    let invite = Invite { community, inviter: node.id(), addresses, others, voucher }.to_string();
    let warning = "this invite works only on this machine, as the node has only a loopback address; \
                   set `listen` or `advertise` under [network] for others";
    let warnings = Vec::from_iter(is_local.then(|| warning.to_owned()));
    Ok(Json(Invited { invite, id: InviteView::id(Hash::of(&voucher.0)), warnings }))
}

pub(crate) async fn list(node: NodeState) -> Result<Json<Vec<InviteView>>> {
    node.scheduler.invites().await.map(Json)
}

pub(crate) async fn withdraw(node: NodeState, id: PathArg) -> Result<Json<InviteView>> {
    node.scheduler.withdraw_invite(id?.0).await?.map(Json).ok_or_else(|| {
        ApiError::not_found("no invite that still works has that id")
            .hint("`smartgrid invite --list` shows those that this node has made")
    })
}

fn check(node: &Node, request: &InviteRequest) -> Result<()> {
    if !node.network.revocations().admits(&node.credentials) {
        Err(ApiError::forbidden("this site has been revoked")
            .hint("run `smartgrid invite` at a member"))
    } else if !node.credentials.certificate().inviter {
        Err(ApiError::forbidden("this site may not invite others")
            .hint("run `smartgrid invite` at the founder, or at a site that joined with an invite made with --delegate"))
    } else if request.delegate && !node.credentials.can_delegate() {
        Err(ApiError::forbidden("the right to invite has been passed on as often as it can be")
            .hint("leave out --delegate, or invite at a site nearer the founder"))
    } else if request.uses == 0 || request.expires.duration().is_zero() {
        Err(ApiError::invalid("an invite needs at least one use, and some time before it expires"))
    } else {
        Ok(())
    }
}
