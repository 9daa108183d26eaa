//! `ant` and `policy`: releasing scripted ants, and checking scripts without a node.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::{Value, json};
use smartgrid_api::{MishapView, ReleaseRequest, ReleaseView, Released};
use smartgrid_proto::Span;
use smartgrid_script::{ScriptError, Species, Terms, check_policy};

use crate::output::key_values;
use crate::{
    Client, Failure, NodeOptions, Result, aligned, fail_quietly_if, key_value, note, print,
    print_json, read_text, warn,
};

/// What to do with a species of ant.
#[derive(Debug, Subcommand)]
pub enum AntCommand {
    /// Sign it with this node's key, let it loose, and print its reports once it is done
    Release {
        /// The script and its arguments
        #[command(flatten)]
        ant: AntScript,
        /// The most hops of the ant and all its clones together [default: 16384]
        #[arg(long, value_name = "N")]
        hops: Option<u64>,
        /// For how long they live [default: 2m]
        #[arg(long, value_name = "TIME")]
        lifetime: Option<Span>,
    },
    /// Find its mistakes and list its arguments, without a node
    Check(AntScript),
}

/// A species, as the command line names it.
#[derive(Debug, Args)]
pub struct AntScript {
    /// The script
    #[arg(value_name = "FILE.rhai")]
    file: PathBuf,
    /// New values for the script's constants
    #[arg(value_name = "NAME=VALUE", value_parser = key_value)]
    arguments: Vec<(String, String)>,
}

/// What to do with a policy script.
#[derive(Debug, Subcommand)]
pub enum PolicyCommand {
    /// Find its mistakes and say where it can be used, without a node
    Check {
        /// The script
        #[arg(value_name = "FILE.rhai")]
        file: PathBuf,
    },
}

impl AntCommand {
    pub(crate) async fn run(self, node: &NodeOptions, json: bool) -> Result<()> {
        match self {
            Self::Check(ant) => check(&ant, json),
            Self::Release { ant, hops, lifetime } => {
                Terms::new(hops, lifetime).map_err(Failure::bad_input)?;
                let (request, _) = ant.load()?;
                release(&node.client()?, &ReleaseRequest { hops, lifetime, ..request }, json).await
            }
        }
    }
}

impl AntScript {
    fn load(&self) -> Result<(ReleaseRequest, Species)> {
        let (source, arguments) =
            (read_text(&self.file)?, BTreeMap::from_iter(self.arguments.clone()));
        let species = Species::compile(&source, &arguments)
            .map_err(|fault| in_script(&self.file, &source, &fault))?;
        Ok((ReleaseRequest { source, arguments, hops: None, lifetime: None }, species))
    }
}

impl PolicyCommand {
    pub(crate) fn run(self, json: bool) -> Result<()> {
        let Self::Check { file } = self;
        let source = read_text(&file)?;
        let (ranking, admission) =
            check_policy(&source).map_err(|fault| in_script(&file, &source, &fault))?;
        if json {
            let (ranks, admits) = (ranking.is_some(), admission.is_some());
            return print_json(&json!({ "ranks": ranks, "admits": admits }));
        }
        let uses = [
            ranking.map(|_| "it ranks sites, as `script` under [selection]"),
            admission.map(|_| "it answers offers, as `script` under [policy]"),
        ];
        uses.into_iter().flatten().try_for_each(print)
    }
}

fn in_script(path: &Path, source: &str, ScriptError { line, message }: &ScriptError) -> Failure {
    let file = path.display();
    Failure::bad_input(match line {
        None => format!("{file}: {message}"),
        Some(line) => match source.lines().nth(line - 1) {
            Some(text) => format!("{file}:{line}: {message}\n{line:4} | {:.160}", text.trim()),
            None => format!("{file}:{line}: {message}"),
        },
    })
}

fn check(ant: &AntScript, json: bool) -> Result<()> {
    let arguments = ant.load()?.1.parameters();
    if json {
        return print_json(&json!({ "arguments": arguments }));
    }
    print(match arguments.is_empty() {
        true => "it is a species of ant, without arguments".to_owned(),
        false => format!("it is a species of ant, with the arguments {}", key_values(&arguments)),
    })
}

async fn release(client: &Client, request: &ReleaseRequest, json: bool) -> Result<()> {
    let Released { id } = client.post("/ants", request).await?;
    let view = loop {
        match client.get::<ReleaseView>(&format!("/ants/{id}")).await? {
            view if view.done => break view,
            _ => note("ants are still under way"),
        }
    };
    if json { print_json(&view) } else { print_reports(&view) }?;
    fail_quietly_if(!view.mishaps.is_empty())
}

fn print_reports(view: &ReleaseView) -> Result<()> {
    if !view.reports.is_empty() {
        print(aligned(view.reports.iter().map(|it| [it.site.to_string(), in_words(&it.value)])))?;
    }
    if let Some(total) = &view.total {
        print(format!("\ntotal: {}", in_words(total).replace('\n', " ")))?;
    }
    let (visits, hops) = (count(view.visits, "visit"), count(view.hops, "hop"));
    note(format!("{} from {visits}, in {hops}", count(view.reports.len() as u64, "report")));
    for MishapView { fate, ants, site, reason } in &view.mishaps {
        let fate = format!("{fate:?}").to_lowercase();
        let place = if *ants == 1 { "" } else { ", the first" };
        let (ants, reason) = (count(*ants, "ant"), reason.replace('\n', " "));
        warn(format!("{ants} {fate}{place} at {site}: {reason}"));
    }
    Ok(())
}

fn count(number: u64, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// A text as it is, a map as `key=value` pairs, and anything else as JSON.
fn in_words(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Object(map) => key_values(map),
        other => other.to_string(),
    }
}
