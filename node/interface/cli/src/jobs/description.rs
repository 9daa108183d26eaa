//! `show`: a whole job, as a job file.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};

use smartgrid_formats::{Input, Sent, write_job};
use smartgrid_proto::{Job, RelPath, Step};

use crate::output::write_bytes;
use crate::submit::invocation::{Invocation, Sources};
use crate::{Client, JobRef, Result, print, print_json};

pub(crate) async fn show(client: &Client, job: JobRef, json: bool) -> Result<()> {
    let job: Job = client.get_job(job, "/description").await?;
    if json {
        return print_json(&job);
    }
    let (mut invocation, mut text) = (Invocation::of(&job).unwrap_or_default().0, String::new());
    if job.invocation.is_some() {
        text += &format!("# Submitted in {:?}\n", invocation.directory);
    }
    for other in &job.after {
        text += &format!("# With --after {other}\n");
    }
    let sent = job.steps.iter().map(|step| sent(step, invocation.sources.remove(&step.name)));
    text += &write_job(&job, &Vec::from_iter(sent), &[]);
    match io::stdout().is_terminal() {
        true => print(text.trim_end().replace('\t', "    ")),
        false => write_bytes(io::stdout(), text.as_bytes()),
    }
}

/// A step's files, each by the path at which it arrives.
fn sent(step: &Step, sources: Option<Sources>) -> Sent {
    let Sources { project, uses, pip, conda } = sources.unwrap_or_default();
    let directories = BTreeSet::from_iter(step.inputs.iter().flat_map(|it| it.path.ancestors()));
    let paths =
        step.inputs.iter().map(|it| &it.path).filter(|it| !directories.contains(it.as_str()));
    let input = |path: RelPath| Input { source: path.as_str().into(), target: path };
    let picks = step.picks.iter().filter_map(|it| it.rsplit(Step::PICK_ROOT).next()?.parse().ok());
    let (inputs, picked) = (paths.cloned().map(input).collect(), picks.map(input).collect());
    Sent { inputs, picked, project, uses, pip, conda, ..Sent::default() }
}
