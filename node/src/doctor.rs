//! `doctor`: what is wrong with a site, and what to do about it.

use std::io::Write;
use std::time::Duration;

use smartgrid_api::{Finding, Level};
use smartgrid_backends::{BatchSettings, Confinement, Enforcement, check_without_node};
use smartgrid_cli::{Client, Exit, Failure, aligned, fail_quietly_if, print, print_json};
use smartgrid_datastore::{NodeDir, Room};
use smartgrid_proto::Size;
use smartgrid_server::add_faults;

use crate::config::Config;
use crate::daemon::{Lock, Site};
use crate::identity::Identity;
use crate::init::is_network_file_system;

/// With less room than this, a disk draws a warning.
const LOW_SPACE: Size = Size(1 << 30);
/// Likewise with fewer free inodes.
const FEW_INODES: u64 = 1000;
/// A node that takes longer than this over a simple question is reported.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) async fn run(dir: NodeDir, json: bool) -> Result<(), Failure> {
    let (client, config) = (Client::new(dir.clone())?, Config::load(&dir));
    let Identity { key, credentials, .. } = Identity::load(&dir)?;
    let mut findings = vec![match &config {
        Ok(_) => Finding::ok("settings", dir.config().display()),
        Err(failure) => Finding::problem(
            "settings",
            failure.to_string().lines().next().unwrap_or_default(),
            "mend that; a running node keeps the settings that it had",
        ),
    }];
    let slip = config.as_ref().ok().and_then(Config::slip);
    findings.extend(slip.map(|it| {
        Finding::warning("labels", it, "as it stands, it does not count when sites are ranked")
    }));
    findings.extend(directory(&dir));
    match ask(&client).await {
        Ok(found) => findings.extend(found),
        Err(failure) if Lock::is_held(&dir) => findings.push(Finding::problem(
            "node",
            format!("it runs, but does not answer: {failure}"),
            "if it has just been started, try again; else see its log, and restart it",
        )),
        Err(failure) => {
            findings.push(Finding::warning("node", failure, "`smartgrid start` starts it; until then its reachability and its clock cannot be checked"));
            if let Ok(config) = &config {
                let broken = config.broken_scripts().into_iter();
                findings.extend(broken.map(|it| Finding::problem("scripts", it, "mend it")));
                let site = Site::survey(&dir, config, key, credentials, &[])?;
                findings.extend(back_end(config, &site));
                if let Some(runner) = site.runner {
                    add_faults(&mut findings, check_without_node(runner, site.batch).await);
                }
            }
        }
    }
    report(&findings, json)
}

/// The findings themselves may take long, so a simple question shows first that the node is awake.
async fn ask(client: &Client) -> Result<Vec<Finding>, Failure> {
    let silent =
        |_| Failure::new(Exit::Unreachable, format!("it has said nothing for {ANSWER_TIMEOUT:?}"));
    tokio::time::timeout(ANSWER_TIMEOUT, client.sites()).await.map_err(silent)??;
    client.findings().await
}

/// Prints them, and fails if one is a problem.
pub(crate) fn report(findings: &[Finding], json: bool) -> Result<(), Failure> {
    if json { print_json(&findings) } else { print(table(findings)) }?;
    fail_quietly_if(findings.iter().any(|finding| finding.level == Level::Problem))
}

fn table(findings: &[Finding]) -> String {
    let mut rows = Vec::new();
    for Finding { topic, level, message, advice } in findings {
        rows.push([format!("{level:?}").to_lowercase(), topic.clone(), message.clone()]);
        rows.extend(advice.iter().map(|it| [String::new(), String::new(), format!("-> {it}")]));
    }
    aligned(rows)
}

/// The findings about the node's directory.
fn directory(dir: &NodeDir) -> Vec<Finding> {
    let mut findings = vec![free_space(dir)];
    if is_network_file_system(dir.path()) {
        let place = dir.path().display();
        let problem = format!("{place} is on a network file system, where the store is not safe");
        let advice = "move it to a local disk, and set SMARTGRID_DIR";
        findings.push(Finding::problem("disk", problem, advice));
    }
    if dir.root_key().exists() {
        let key = dir.root_key();
        findings.push(Finding::warning(
            "root key",
            "the community's root key lies in the node's directory",
            format!("move {} off this machine; only `revoke --root-key` needs it", key.display()),
        ));
    }
    findings
}

fn free_space(dir: &NodeDir) -> Finding {
    let (place, room) = (dir.path().display(), Room::of(dir));
    let (free, few_inodes) = match room.free() {
        Ok((free, inodes)) => (free, inodes.filter(|&inodes| inodes < FEW_INODES)),
        Err(cause) => {
            let problem = format!("{place} cannot be measured: {cause}");
            return Finding::problem("disk", problem, "see that it is mounted");
        }
    };
    let left = match few_inodes {
        Some(inodes) => format!("{} and {inodes} inodes", free.rounded()),
        None => free.rounded().to_string(),
    };
    let advice = "make room, or set `retention` under [jobs]; `smartgrid storage` shows who holds \
                  what, and frees it";
    let probe = || tempfile::tempfile_in(dir.path())?.write_all(&[1; 4096]);
    if room.is_full() {
        let how = if room.is_ample() { "has used up its quota" } else { "is full" };
        let problem = format!("it {how}, with {left} free, so the node takes no new work");
        Finding::problem("disk", problem, advice)
    } else if let Err(cause) = probe() {
        let advice = "see that it is mounted for writing, and within its quota";
        Finding::problem("disk", format!("{place} cannot be written: {cause}"), advice)
    } else if free < LOW_SPACE || few_inodes.is_some() {
        Finding::warning("disk", format!("it has only {left} free"), advice)
    } else {
        Finding::ok("disk", format!("{left} is free"))
    }
}

fn batch_system(config: &Config, batch: &BatchSettings) -> Vec<Finding> {
    let (system, shared) = (batch.system, batch.shared.display());
    let scope = "what follows is of this host, not of the compute machines";
    let message = format!("{system}, with its spool in {shared}; {scope}");
    let mut findings = vec![Finding::ok("back end", message)];
    if config.batch.shared.is_none() {
        findings.push(Finding::warning(
            "back end",
            format!("other machines are unlikely to see {shared}"),
            "set `shared` under [batch], unless the cluster is this one machine",
        ));
    }
    findings
}

/// How this process would run, confine and limit tasks.
pub(crate) fn back_end(config: &Config, site: &Site) -> Vec<Finding> {
    let Some(runner) = &site.runner else {
        return vec![Finding::ok("back end", "none: this site has no cores")];
    };
    let local = format!("the local runner, with its scratch in {}", runner.scratch.display());
    let mut findings = match &site.batch {
        Some(batch) => batch_system(config, batch),
        None => vec![Finding::ok("back end", local)],
    };
    for path in runner.readable.iter().chain(&runner.writable).filter(|path| !path.exists()) {
        findings.push(Finding::warning(
            "back end",
            format!("{} is open to tasks, but does not exist", path.display()),
            "make it, or take it out of [tasks]",
        ));
    }

    let confinement = Confinement::probe(runner);
    let advice = "use Linux 5.13 or later with Landlock on, or start the node as root, so that tasks get a user of their own";
    let problem = match config.tasks.allow_unconfined {
        true => "guests' tasks can read this node's keys, as `allow_unconfined` is set",
        false => "tasks cannot be confined, so no other site's work is taken",
    };
    findings.push(match confinement.meets_minimum() {
        true => Finding::ok("confinement", confinement),
        false => Finding::problem("confinement", problem, advice),
    });
    findings.extend(
        confinement.gaps().iter().map(|it| Finding::warning("confinement", &it.open, &it.advice)),
    );

    let enforcement = Enforcement::probe(runner);
    for (name, how) in enforcement.limits() {
        findings.push(Finding::ok("limits", format!("{name}: {how}")));
    }
    for gap in enforcement.gaps() {
        findings.push(Finding { level: Level::Warning, ..Finding::ok("limits", gap) });
    }
    for mut finding in containers(runner).into_iter().chain(mpi(config, runner)) {
        if finding.level == Level::Problem && site.batch.is_some() {
            finding.level = Level::Warning;
            finding.message += "; that is no matter if the compute machines have it";
        }
        findings.push(finding);
    }
    findings
}

fn containers(runner: &smartgrid_backends::Settings) -> Option<Finding> {
    let containers = runner.profiles.containers.as_ref()?;
    let images = containers.images.join(", ");
    let advice = "make it work for the tasks' user, or change [containers]";
    Some(match containers.try_out(runner) {
        Ok(()) => Finding::ok("containers", format!("{}, for {images}", containers.runtime)),
        Err(fault) => Finding::problem("containers", fault, advice),
    })
}

fn mpi(config: &Config, runner: &smartgrid_backends::Settings) -> Option<Finding> {
    let mpi = runner.profiles.mpi.as_ref()?;
    if !config.tasks.network {
        let problem = "no parallel task is taken, as it would get the network";
        let advice = "set `network = true` under [tasks], or `enabled = false` under [mpi]";
        return config.mpi.is_stated().then(|| Finding::warning("MPI", problem, advice));
    }
    Some(match mpi.try_out(runner) {
        Ok(launcher) => Finding::ok("MPI", launcher),
        Err(fault) => {
            let advice = "install it where tasks can run it, or change [mpi]";
            let level = if config.mpi.is_stated() { Level::Problem } else { Level::Warning };
            Finding { level, ..Finding::problem("MPI", fault, advice) }
        }
    })
}
