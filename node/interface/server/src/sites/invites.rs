//! The routes that make, list and withdraw invites.

use std::time::SystemTime;

use axum::Json;
use smartgrid_api::{InviteRequest, InviteView, Invited};
use smartgrid_datastore::meet::{Liveness, Site};
use smartgrid_magate::Terms;
use smartgrid_proto::{Address, Hash, Invite, SiteName, Timestamp, Voucher};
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
    let sites = node.scheduler.sites().await?;
    request.group.iter().try_for_each(|name| check_group(name, &sites))?;
    let (own, sites) = (&sites[0].advert, sites[1..].iter());
    let addresses = own.addresses.clone();
    if addresses.is_empty() {
        return Err(ApiError::forbidden(
            "this node only dials out, so no new site can reach it to join",
        )
        .hint("run `smartgrid invite` at an inviter that listens"));
    }
    let is_local = addresses.iter().all(Address::is_loopback);
    let is_usable = |address: &&Address| is_local || !address.is_loopback();
    let live = sites.filter(|site| site.liveness == Liveness::Up && !site.advert.is_hidden());
    let others = live.filter_map(|site| site.advert.addresses.iter().find(is_usable).cloned());
    let others = others.take(OTHER_MEMBERS).collect();

    let InviteRequest { uses, expires, delegate, group } = request;
    let (voucher, expires) = (Voucher(random()), Timestamp::from(SystemTime::now()) + expires);
    node.scheduler.invite(voucher, Terms { expires, uses, delegate }, group).await?;

    let community = node.credentials.certificate().community;
    let invite = Invite { community, inviter: node.id(), addresses, others, voucher }.to_string();
    let warning = "this invite works only on this machine, as the node has only a loopback address; \
                   set `listen` or `advertise` under [network] for others";
    let hidden =
        "some members cannot dial this node, so this invite may work only on its own network";
    let warnings = [is_local.then_some(warning), own.is_hidden().then_some(hidden)];
    let warnings = warnings.into_iter().flatten().map(str::to_owned).collect();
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

/// A job or a policy names a group as it does a site, so a name must mean one thing.
fn check_group(name: &SiteName, sites: &[Site]) -> Result<()> {
    let own = &sites[0].advert;
    let is_foreign = |group: &&smartgrid_proto::Group| {
        group.name == *name && group.founder != own.site() && Some(*group) != own.capacity.group()
    };
    if sites.iter().any(|it| it.advert.name() == name) {
        Err(ApiError::invalid(format!("a site is called {name}"))
            .hint("give the group another name"))
    } else if sites.iter().any(|it| it.advert.capacity.group().filter(is_foreign).is_some()) {
        Err(ApiError::forbidden(format!("this site is not in the group {name}"))
            .hint("invite at the site that has made the group, or give a new group another name"))
    } else {
        Ok(())
    }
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
