//! `deploy`: makes nodes of the machines that the user's `ssh` reaches.
//!
//! It logs in to each host once, and sends this very program. That does the work there, and the
//! two talk in lines of JSON, so that no secret is on a command line.

mod agent;
mod service;
mod session;

use std::time::{Duration, Instant};

use clap::{Args, Parser};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use smartgrid_api::{Finding, InviteRequest, InviteView, SiteState};
use smartgrid_cli::{
    Client, Exit, Failure, NodeOptions, note, print, print_json, revoke_site, warn,
};
use smartgrid_datastore::NodeDir;
use smartgrid_proto::{Certificate, SiteId, SiteName, Span};
use tokio::sync::Mutex;
use tokio::time::sleep;

pub(crate) use self::agent::{COMMAND as AGENT, serve as serve_as_agent};
use self::session::Session;
use crate::config::Config;
use crate::identity::Identity;
use crate::init;

const AT_ONCE: usize = 8;
/// How long a node may take to start, or to be seen.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(100);

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// Each machine, as you would name it to ssh
    #[arg(value_name = "HOST", required = true)]
    hosts: Vec<String>,
    /// Put the new sites, and this one, into a group whose sites treat one another's users as their own
    #[arg(long, value_name = "NAME", conflicts_with = "remove")]
    group: Option<SiteName>,
    /// Drain and revoke their sites instead, and delete all that was installed
    #[arg(long)]
    remove: bool,
    /// Options of `init` for the new nodes, such as --cores 4
    #[arg(last = true, value_name = "OPTION", conflicts_with = "remove")]
    init: Vec<String>,
}

/// What the agent is told, once it has said which site it has found.
#[derive(Serialize, Deserialize)]
enum Order {
    Join {
        invite: String,
        arguments: Vec<String>,
    },
    Upgrade,
    WindDown,
    /// In the place of that, for a site that has been revoked and so can deliver nothing.
    CheckJobs,
    Delete,
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Found(Option<Certificate>),
    Running(Running),
    Done,
    Failed { message: String, hint: Option<String> },
}

#[derive(Serialize, Deserialize)]
struct Running {
    id: SiteId,
    has_changed: bool,
    directory: String,
    /// Those that are not in order.
    findings: Vec<Finding>,
}

/// How one host has fared.
#[derive(Serialize)]
struct Report {
    host: String,
    outcome: &'static str,
    #[serde(flatten)]
    node: Option<Running>,
    error: Option<String>,
    hint: Option<String>,
}

struct Deployer {
    options: Options,
    client: Client,
    own: Certificate,
    /// Held while `ssh` may ask for a password.
    terminal: Mutex<()>,
}

fn failed(message: impl std::fmt::Display) -> Failure {
    Failure::new(Exit::Failed, message)
}

pub(crate) async fn run(node: &NodeOptions, options: Options, json: bool) -> Result<(), Failure> {
    let dir = node.local_dir()?;
    let (client, own) = (node.client()?, Identity::load(&dir)?.credentials.certificate().clone());
    client.node().await?;
    if !own.inviter {
        return Err(Failure::bad_input("this site may not invite others")
            .hint("deploy from the founder, or from a site that joined with an invite made with --delegate"));
    }
    init::Options::try_parse_from(init_arguments(&own.name, &options.init))
        .unwrap_or_else(|it| it.exit());
    if let Some(group) = &options.group {
        enter_group(&dir, &client, group).await?;
    }
    let deployer = Deployer { options, client, own, terminal: Mutex::new(()) };
    let hosts = std::collections::BTreeSet::from_iter(&deployer.options.hosts);
    let mut coming =
        stream::iter(hosts).map(|host| deployer.report(host)).buffer_unordered(AT_ONCE);
    let mut reports = Vec::new();
    while let Some(report) = coming.next().await {
        if !json {
            report.print()?;
        }
        reports.push(report);
    }
    if json {
        reports.sort_by(|a, b| a.host.cmp(&b.host));
        print_json(&reports)?;
    }
    match reports.iter().filter(|it| it.error.is_some()).count() {
        0 => Ok(()),
        count => Err(failed(format!("{count} of {} host(s) failed", reports.len()))),
    }
}

fn init_arguments(name: &SiteName, more: &[String]) -> Vec<String> {
    ["init", "--name", name.as_str()].map(String::from).into_iter().chain(more.to_vec()).collect()
}

/// The user's machines are one group with the one that deploys them, unless that has its own.
async fn enter_group(dir: &NodeDir, client: &Client, group: &SiteName) -> Result<(), Failure> {
    if Config::load(dir)?.policy.group.is_none() {
        // That refuses a name which is taken.
        withdraw(client, &invite(client, Some(group.clone())).await?.id).await;
        Config::set_group(dir, group)?;
        note(format!(
            "this site is now in the group {group} too, by `group` under [policy] in its settings"
        ));
    }
    Ok(())
}

async fn invite(
    client: &Client,
    group: Option<SiteName>,
) -> Result<smartgrid_api::Invited, Failure> {
    client
        .invite(&InviteRequest { uses: 1, expires: Span::from_secs(600), delegate: false, group })
        .await
}

async fn withdraw(client: &Client, id: &str) {
    // It is gone if it has been used.
    client.delete::<InviteView>(&format!("/invites/{id}")).await.ok();
}

/// `ws1` for `ada@ws1.lab.example`. An address stays whole.
fn site_name(host: &str) -> Result<SiteName, Failure> {
    let host = host.trim_start_matches("ssh://").rsplit('@').next().unwrap_or_default();
    let is_address = host.chars().all(|it| it.is_ascii_digit() || ".:".contains(it));
    let name = if is_address { host } else { host.split('.').next().unwrap_or_default() };
    name.replace(':', "-").parse().map_err(Failure::bad_input)
}

impl Deployer {
    async fn report(&self, host: &str) -> Report {
        let (outcome, node, failure) = match self.attend(host).await {
            Ok((outcome, node)) => (outcome, node, None),
            Err(failure) => ("failed", None, Some(failure)),
        };
        let hint = failure.as_ref().and_then(Failure::advice).map(str::to_owned);
        Report { host: host.into(), outcome, node, error: failure.map(|it| it.to_string()), hint }
    }

    async fn attend(&self, host: &str) -> Result<(&'static str, Option<Running>), Failure> {
        let name = site_name(host)?;
        let (mut session, found) = Session::open(host, &self.terminal).await?;
        let (outcome, answer) = match (found, self.options.remove) {
            (Some(site), _) if site.community != self.own.community => {
                return Err(failed("its node is in another community"));
            }
            (None, true) => ("has no node", Answer::Done),
            (Some(site), true) => {
                let is_out = self.is(site.site, SiteState::Revoked).await?;
                session.order(if is_out { &Order::CheckJobs } else { &Order::WindDown }).await?;
                if !is_out {
                    revoke_site(&self.client, site.site).await?;
                }
                ("removed", session.order(&Order::Delete).await?)
            }
            (Some(_), false) => ("upgraded", session.order(&Order::Upgrade).await?),
            (None, false) => {
                let invited = invite(&self.client, self.options.group.clone()).await?;
                let arguments = init_arguments(&name, &self.options.init);
                let answer =
                    session.order(&Order::Join { invite: invited.invite, arguments }).await;
                withdraw(&self.client, &invited.id).await;
                ("joined", answer?)
            }
        };
        session.close().await;
        let Answer::Running(mut node) = answer else { return Ok((outcome, None)) };
        self.check(&mut node).await?;
        Ok((if node.has_changed { outcome } else { "up to date" }, Some(node)))
    }

    async fn is(&self, site: SiteId, state: SiteState) -> Result<bool, Failure> {
        Ok(self.client.sites().await?.iter().any(|it| it.id == site && it.state == state))
    }

    async fn check(&self, node: &mut Running) -> Result<(), Failure> {
        let began = Instant::now();
        while !self.is(node.id, SiteState::Up).await? {
            if began.elapsed() > PATIENCE {
                return Err(failed("its node runs, but this one does not see it")
                    .hint(format!("run `smartgrid --dir {} doctor` there", node.directory)));
            }
            sleep(POLL).await;
        }
        let site = self.client.sites().await?.into_iter().find(|it| it.id == node.id);
        let group = site.and_then(|it| it.group).map(|it| it.name);
        if let Some(wanted) = self.options.group.as_ref().filter(|&it| Some(it) != group.as_ref()) {
            let message = format!("it is not in the group {wanted}, as only an invite leads there");
            node.findings.push(Finding::warning(
                "group",
                message,
                "deploy it with --remove, and then anew",
            ));
        }
        Ok(())
    }
}

impl Report {
    fn print(&self) -> Result<(), Failure> {
        let Self { host, outcome, node, error, hint } = self;
        let place = node.iter().map(|it| format!("; its directory is {}", it.directory));
        let cause = error.iter().map(|it| format!(": {it}"));
        print(format!("{host}: {outcome}{}", String::from_iter(place.chain(cause))))?;
        hint.iter().for_each(|hint| note(format!("  hint: {hint}")));
        for Finding { message, advice, .. } in node.iter().flat_map(|it| &it.findings) {
            warn(format!(
                "{host}: {message}{}",
                String::from_iter(advice.iter().map(|it| format!("; {it}")))
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_is_named_after_its_host() {
        for (host, name) in [
            ("ws1", "ws1"),
            ("ada@ws1.lab.example", "ws1"),
            ("ssh://ada@192.0.2.7:22", "192.0.2.7-22"),
        ] {
            assert_eq!(site_name(host).unwrap().as_str(), name);
        }
        assert!(site_name("-oProxyCommand=x").is_err());
    }
}
