//! `demo`: a community of real nodes on loopback, with example jobs run across it.

mod background;
mod community;
mod jobs;

use clap::Args;
use serde_json::json;
use smartgrid_cli::{Exit, Failure, TextTable, interruption, note, page_link, print, print_json};

use self::community::Community;
use self::jobs::Example;

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// How many nodes to start
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=64))]
    sites: u8,
    /// Clean up and exit once the jobs have run
    #[arg(long)]
    once: bool,
}

pub(crate) async fn run(Options { sites, once }: Options, json: bool) -> Result<(), Failure> {
    let mut community = Community::new()?;
    let mut is_shown = false;
    let show_and_stay = async {
        show(&mut community, sites, json).await?;
        if !once {
            invite_to_explore(&community).await?;
            is_shown = true;
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    // Signals are caught from before the first node starts, so that none is ever left behind.
    let outcome = tokio::select! {
        biased;
        signal = interruption() => Err(Failure::quiet(128 + signal)),
        outcome = show_and_stay => outcome,
    };
    community.stop().await?;
    if is_shown { Ok(()) } else { outcome }
}

async fn show(community: &mut Community, sites: u8, json: bool) -> Result<(), Failure> {
    note(format!("Starting {sites} nodes on loopback, in {}", community.path().display()));
    community.start_nodes(sites).await?;
    let home = community.first();
    let known = home.client.sites().await?;
    if !json {
        let table = TextTable::of(&known)
            .column("SITE", |site| &site.name)
            .column("CORES", |site| site.cores)
            .column("ADDRESS", |site| &site.addresses[0]);
        print(format!("\n{table}"))?;
    }

    let mut reports = Vec::new();
    for example in Example::all() {
        let report = example.run(&home.client).await?;
        if !json {
            let (title, id) = (example.title, report.job.id);
            print(format!("\n{title}, submitted at {} as job {id}\n{report}", home.name))?;
        }
        reports.push(report);
    }
    if json {
        print_json(&json!({ "sites": known, "jobs": reports }))?;
    }
    if !reports.iter().all(|report| report.is_right) {
        return Err(Failure::new(Exit::Failed, "not every job gave the right answer"));
    }
    note("\nEvery job succeeded.");
    Ok(())
}

async fn invite_to_explore(community: &Community) -> Result<(), Failure> {
    let client = &community.first().client;
    let (background, link) = (background::start(client).await?, page_link(client).await?);
    let program =
        std::env::current_exe().map_or("smartgrid".into(), |path| path.display().to_string());
    note(format!(
        "The community stays up until you press Ctrl-C, and job {background} keeps some light work\n\
         moving through it. Watch it in your browser:\n\n    \
         {link}\n\n\
         Or in another terminal, try:\n\n    \
         export SMARTGRID_DIR={}\n    \
         alias smartgrid={program}\n    \
         smartgrid sites\n    \
         smartgrid run -- printenv SMARTGRID_SITE\n    \
         smartgrid submit --array 1-20 -- sleep 5\n    \
         smartgrid tasks last\n    \
         smartgrid explain last",
        community.first().dir.path().display(),
    ));
    Ok(())
}
