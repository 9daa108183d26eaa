//! What only a running node can tell `doctor`: how its back end does, and how it stands with the
//! others.

use std::time::Duration;

use axum::Json;
use futures::future::join_all;
use smartgrid_api::{Finding, Level};
use smartgrid_backends::Fault;
use smartgrid_datastore::meet::{Liveness, Site};
use smartgrid_network::Probe;
use smartgrid_proto::{Address, Advert, Capacity, ClosedReason, SiteName, Span};

use crate::Result;
use crate::http::NodeState;

/// How many members are asked to dial back, and how long they may take.
const PROBED_MEMBERS: usize = 3;
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);
/// A clock that differs by more draws a warning.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(30);

pub(crate) async fn findings(node: NodeState) -> Result<Json<Vec<Finding>>> {
    let (sites, refusals) =
        tokio::try_join!(node.scheduler.sites(), node.scheduler.batch_refusals())?;
    let mut findings = node.findings.clone();
    if let Some(runner) = &node.runner {
        add_faults(&mut findings, runner.check().await);
    }
    findings.extend(node.scheduler.plugin_findings().await?);
    let Some((own, others)) = sites.split_first() else { return Ok(Json(findings)) };
    if own.advert.capacity.closed == Some(ClosedReason::Drained) {
        findings.push(Finding::warning(
            "back end",
            "this site is drained, and takes no tasks",
            "`smartgrid drain --undo` opens it again",
        ));
    }
    findings.extend(cluster(&own.advert.capacity));
    findings.extend(
        refusals
            .iter()
            .map(|it| Finding::problem("cluster", it, "check the settings under [batch]")),
    );
    findings.extend(node.scheduler.twins().await?.iter().map(|[one, other]| {
        let (name, one, other) = (one.name(), one.location(), other.location());
        Finding::problem(
            "community",
            format!("site {name} runs in two places at once: at {one}, and at {other}"),
            "stop the copy, and have it join with an invite of its own in a new directory",
        )
    }));
    let revoked = node.network.revocations();
    if !revoked.admits(&node.credentials) {
        findings.push(Finding::problem(
            "community",
            "this site has been revoked",
            "to come back, join with a new invite in a new directory",
        ));
        return Ok(Json(findings));
    }

    let members = Vec::from_iter(others.iter().filter(|it| revoked.admits(&it.advert.credentials)));
    let live = Vec::from_iter(members.iter().filter(|site| site.liveness == Liveness::Up));
    findings.push(match (live.len(), members.len()) {
        (0, 0) if node.credentials.chain().count() == 1 => Finding::ok("community", "no other site is known"),
        (0, _) => Finding::problem("community", "no other member answers", "see that outgoing connections are allowed, and put a live member under `bootstrap` in [network]"),
        (live, known) => Finding::ok("community", format!("{live} of {known} other known sites are up")),
    });
    findings.extend(members.iter().filter_map(|Site { advert, .. }| {
        let mismatch = node.network.version_mismatch(advert.site())?;
        let hint = "until then the two count each other as down, and keep each other's results";
        Some(Finding::warning("community", format!("{} {mismatch}", advert.name()), hint))
    }));
    let probe = async |Site { advert, .. }: &Site| {
        node.network.introduce(advert);
        let probe = tokio::time::timeout(PROBE_TIMEOUT, node.network.probe(advert.site())).await;
        Some((advert.name().clone(), probe.ok()?.ok()?))
    };
    let probes = join_all(live.iter().take(PROBED_MEMBERS).map(|site| probe(site))).await;
    let probes = Vec::from_iter(probes.into_iter().flatten());
    findings.extend([reachability(&own.advert, !live.is_empty(), &probes), clock(&probes)]);
    Ok(Json(findings))
}

/// Puts what is wrong with the back end in the place of the finding that it is in order.
pub fn add_faults(findings: &mut Vec<Finding>, faults: Vec<Fault>) {
    const TOPIC: &str = "back end";
    let at = findings.iter().position(|it| it.topic == TOPIC && it.level == Level::Ok);
    if !faults.is_empty() {
        let problems = faults.into_iter().map(|it| Finding::problem(TOPIC, it.problem, it.advice));
        findings.splice(at.map_or(0..0, |at| at..at + 1), problems);
    }
}

fn reachability(own: &Advert, has_live_peers: bool, probes: &[(SiteName, Probe)]) -> Finding {
    const TOPIC: &str = "reachability";
    let addresses = Vec::from_iter(own.addresses.iter().map(Address::as_str)).join(", ");
    let mut tried =
        probes.iter().flat_map(|(name, probe)| probe.addresses.iter().map(move |it| (name, it)));
    match tried.find(|(_, (_, is_reached))| *is_reached) {
        _ if own.addresses.is_empty() && own.relays.is_empty() => Finding::problem(
            TOPIC,
            "this node only dials out, and no member relays for it",
            "have a member that listens keep `router = true` under [roles]",
        ),
        _ if own.addresses.is_empty() => Finding::ok(
            TOPIC,
            format!("this node only dials out; members that relay for it: {}", own.relays.len()),
        ),
        _ if !own.relays.is_empty() => Finding::ok(
            TOPIC,
            format!(
                "not all reach this node at {addresses}; members that relay for it: {}",
                own.relays.len()
            ),
        ),
        Some((name, (address, _))) => {
            Finding::ok(TOPIC, format!("{name} reaches this node at {address}"))
        }
        None if !probes.is_empty() => Finding::problem(
            TOPIC,
            format!("no member that was asked reaches this node at {addresses}"),
            "no member relays for it yet; open that port, or set `advertise` under [network] to the address that others can reach",
        ),
        None if has_live_peers => {
            Finding::warning(TOPIC, "no member would dial back just now", "try again in a minute")
        }
        None if own.addresses.iter().all(Address::is_loopback) => Finding::warning(
            TOPIC,
            format!("only this machine can reach {addresses}"),
            "set `listen` or `advertise` under [network] before inviting others",
        ),
        None => {
            Finding::ok(TOPIC, format!("it listens at {addresses}; no member is there to try that"))
        }
    }
}

fn clock(probes: &[(SiteName, Probe)]) -> Finding {
    let difference = |probe: &Probe| {
        Duration::from_millis(probe.clock_ahead_ms.unsigned_abs()).saturating_sub(probe.round_trip)
    };
    // If it agrees with one, it is the others that are wrong.
    match probes.iter().min_by_key(|(_, probe)| difference(probe)) {
        None => Finding::ok("clock", "there is no other clock to compare it with"),
        Some((name, probe)) if difference(probe) < MAX_CLOCK_SKEW => Finding::ok(
            "clock",
            format!("it is within {} of that of {name}", Span::from(MAX_CLOCK_SKEW)),
        ),
        Some((name, probe)) => Finding::warning(
            "clock",
            format!(
                "it is {} {} that of {name}",
                Span::from_secs(difference(probe).as_secs()),
                if probe.clock_ahead_ms > 0 { "behind" } else { "ahead of" }
            ),
            "scheduling does not mind, but shown times, invites and retention do; turn NTP on, and restart the node",
        ),
    }
}

fn cluster(site: &Capacity) -> Option<Finding> {
    let machines = site.cluster?;
    Some(match &site.trouble {
        Some(trouble) => Finding::problem(
            "cluster",
            trouble,
            "running tasks go on; check `queue` under [batch], and the batch system itself",
        ),
        None => Finding::ok(
            "cluster",
            format!("it lends {} cores, and a task up to {machines}", site.cores),
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_draws_a_warning_only_if_it_agrees_with_nobody() {
        let probes = |offsets: &[i64]| {
            let probe = |&clock_ahead_ms: &i64| Probe {
                addresses: Vec::new(),
                round_trip: Duration::ZERO,
                clock_ahead_ms,
            };
            Vec::from_iter(offsets.iter().map(|it| ("lab".parse().unwrap(), probe(it))))
        };
        assert_eq!(clock(&probes(&[600_000, -20])).level, Level::Ok);
        let found = clock(&probes(&[600_000, 120_000]));
        assert_eq!(
            (found.level, found.message.as_str()),
            (Level::Warning, "it is 2m behind that of lab")
        );
    }
}
