//! `sites`.

use std::collections::BTreeMap;

use smartgrid_api::{Learned, SiteState, SiteView};
use smartgrid_proto::{ClosedReason, NotLending, Size};

use crate::output::{key_values, or_dash};
use crate::{Client, Result, TextTable, print, print_json};

pub(crate) async fn sites(client: &Client, by_group: bool, json: bool) -> Result<()> {
    let sites = client.sites().await?;
    if json {
        return print_json(&sites);
    } else if by_group {
        return print_groups(&sites);
    }
    let here = client.node().await?.id;
    let has_groups = sites.iter().any(|site| site.group.is_some());
    let table = TextTable::of(&sites)
        .column("SITE", |site| &site.name)
        .column("ID", |site| site.id.tag())
        .column_if(has_groups, "GROUP", |site| or_dash(site.group.as_ref().map(|it| &it.name)))
        .column("STATE", |site| state_in_words(site, site.id == here))
        .column("CORES", |site| site.cores)
        .column("FREE", |site| site.free_cores)
        .column("MEMORY", |site| Size(site.memory_bytes).rounded())
        .column("GPUS", |site| site.gpus);
    let table = with_learned_columns(table, |site| site.learned);
    print(table.column("LABELS", |site| key_values(&site.labels)))
}

/// A row for each group, and for each site that is in none. It counts what is up.
fn print_groups(sites: &[SiteView]) -> Result<()> {
    let mut groups = BTreeMap::<_, Vec<&SiteView>>::new();
    for site in sites.iter().filter(|site| site.state != SiteState::Revoked) {
        let key = site.group.as_ref().map_or((&site.name, site.id), |it| (&it.name, it.founder));
        groups.entry(key).or_default().push(site);
    }
    let rows = Vec::from_iter(groups.into_iter().map(|((name, _), mut sites)| {
        let count = sites.len();
        sites.retain(|site| site.state == SiteState::Up);
        (name, count, sites)
    }));
    let sum = |sites: &[&SiteView], of: fn(&SiteView) -> u64| -> u64 {
        sites.iter().fold(0, |sum, site| sum.saturating_add(of(site)))
    };
    print(
        TextTable::of(&rows)
            .column("NAME", |row| row.0)
            .column("UP", |(_, count, up)| format!("{} of {count}", up.len()))
            .column("CORES", |row| sum(&row.2, |it| it.cores.into()))
            .column("FREE", |row| sum(&row.2, |it| it.free_cores.into()))
            .column("MEMORY", |row| Size(sum(&row.2, |it| it.memory_bytes)).rounded())
            .column("GPUS", |row| sum(&row.2, |it| it.gpus.into())),
    )
}

fn state_in_words(site: &SiteView, is_here: bool) -> String {
    let state = match site.state {
        SiteState::Up if is_here => "up (here)",
        SiteState::Up => "up",
        SiteState::Down => "down",
        SiteState::Revoked => "revoked",
    };
    let trouble = match site.closed.filter(|_| site.state == SiteState::Up) {
        Some(ClosedReason::Drained) => ", drained",
        Some(ClosedReason::DiskFull) => ", disk full",
        Some(ClosedReason::Upgrading) => ", upgrading",
        None if site.trouble.is_some() => ", batch system silent",
        None => match site.not_lending {
            Some(NotLending::Evicted) => ", no guests",
            Some(NotLending::OutsideHours) => ", no guests at this hour",
            Some(NotLending::InUse) => ", no guests while in use",
            None => "",
        },
    };
    let twin = if site.twin { ", runs twice" } else { "" };
    format!("{state}{twin}{trouble}{}", if site.learned.failing { ", failing" } else { "" })
}

pub(crate) async fn glue(client: &Client, json: bool) -> Result<()> {
    let glue: serde_json::Value = client.get("/glue").await?;
    if json { print_json(&glue) } else { print(format!("{glue:#}")) }
}

/// Adds fitness, success rate and speed, which a site has once it has been tried.
pub(crate) fn with_learned_columns<T>(table: TextTable<T>, of: fn(&T) -> Learned) -> TextTable<T> {
    let if_tried = |site: &T, figure: String| or_dash((of(site).attempts > 0).then_some(figure));
    table
        .column("FITNESS", |site| if_tried(site, format!("{:.2}", of(site).fitness)))
        .column("SUCCESS", |site| if_tried(site, format!("{:.0}%", of(site).success_rate * 100.0)))
        .column("SPEED", |site| if_tried(site, format!("{:.2}", of(site).speed)))
}
