//! `sites` and `invite`.

use smartgrid_api::{InviteRequest, Learned, SiteState};
use smartgrid_proto::{ClosedReason, Size, Span};

use crate::output::or_dash;
use crate::{Client, Result, TextTable, print, print_json, warn};

pub(crate) async fn sites(client: &Client, json: bool) -> Result<()> {
    let sites = client.sites().await?;
    if json {
        return print_json(&sites);
    }
    let here = client.node().await?.id;
    let mut table = TextTable::new([
        "SITE", "ID", "STATE", "CORES", "FREE", "MEMORY", "GPUS", "FITNESS", "SUCCESS", "SPEED",
        "LABELS",
    ]);
    for site in sites {
        let state = match site.state {
            SiteState::Up if site.id == here => "up (here)",
            SiteState::Up => "up",
            SiteState::Down => "down",
            SiteState::Revoked => "revoked",
        };
        let state = match site.closed.filter(|_| site.state == SiteState::Up) {
            Some(ClosedReason::Drained) => format!("{state}, drained"),
            Some(ClosedReason::DiskFull) => format!("{state}, disk full"),
            None if site.trouble.is_some() => format!("{state}, batch system silent"),
            None => state.to_owned(),
        };
        let state = if site.learned.failing { format!("{state}, failing") } else { state };
        let [fitness, success, speed] = learned_columns(site.learned);
        let labels: Vec<String> =
            site.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let memory = Size(site.memory_bytes).rounded();
        table.row([
            &site.name,
            &site.id.tag(),
            &state,
            &site.cores,
            &site.free_cores,
            &memory,
            &site.gpus,
            &fitness,
            &success,
            &speed,
            &labels.join(" "),
        ]);
    }
    print(table)
}

pub(crate) async fn glue(client: &Client, json: bool) -> Result<()> {
    let glue = client.glue().await?;
    if json { print_json(&glue) } else { print(format!("{glue:#}")) }
}

/// Fitness, success rate and speed, once a site has been tried.
pub(crate) fn learned_columns(
    Learned { fitness, success_rate, speed, attempts, .. }: Learned,
) -> [String; 3] {
    let all =
        [format!("{fitness:.2}"), format!("{:.0}%", success_rate * 100.0), format!("{speed:.2}")];
    all.map(|figure| or_dash((attempts > 0).then_some(figure)))
}

pub(crate) async fn invite(
    client: &Client,
    uses: u32,
    expires: Span,
    delegate: bool,
    json: bool,
) -> Result<()> {
    let invited = client.invite(&InviteRequest { uses, expires, delegate }).await?;
    invited.warnings.iter().for_each(warn);
    if json { print_json(&invited) } else { print(invited.invite) }
}
