//! The options of `submit` and `run`.

use std::path::Path;

use clap::Args;
use smartgrid_formats::Input;
use smartgrid_proto::{Job, Ranges, RelPath, Size, Span};

/// What a job asks for. Given with a job file, each option overrides or adds to the file.
#[derive(Debug, Args)]
#[command(next_help_heading = "Job options")]
pub struct JobOptions {
    /// A name for the job
    #[arg(long)]
    name: Option<String>,
    /// Cores for each task [default: 1]
    #[arg(long, value_name = "N")]
    cores: Option<u32>,
    /// Memory to set aside for each task, such as 200M or 4G
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// Scratch space that the site must have
    #[arg(long, value_name = "SIZE")]
    disk: Option<Size>,
    /// GPUs for each task
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// Stop a task after so long, such as 30s or 2h
    #[arg(long, value_name = "TIME")]
    time: Option<Span>,
    /// Run only at sites with this label
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    require: Vec<(String, String)>,
    /// Run only at this site; repeat it to allow several
    #[arg(long, value_name = "NAME")]
    site: Vec<String>,
    /// Set an environment variable
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    env: Vec<(String, String)>,
    /// Let the tasks use the network, at sites that allow it
    #[arg(long)]
    network: bool,
    /// Send a file or directory along
    #[arg(long, value_name = "PATH", value_parser = input)]
    input: Vec<Input>,
    /// Bring a file or directory home, for `fetch`
    #[arg(long, value_name = "PATH")]
    output: Vec<RelPath>,
    /// Run one task for each number, given to it as SMARTGRID_TASK
    #[arg(long, value_name = "1-100")]
    array: Option<Ranges>,
    /// Run a task again, up to N times, if it fails
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Never run a task twice, even if its site dies
    #[arg(long)]
    at_most_once: bool,
}

/// Reads an option's `KEY=VALUE`.
pub fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

fn input(text: &str) -> Result<Input, String> {
    Input::from_path(text).map_err(|error| match Path::new(text).file_name() {
        Some(_) => error.to_string(),
        None => {
            "it has no name to arrive under; name the files and directories in it instead".into()
        }
    })
}

impl JobOptions {
    /// Applies the options to a job, and returns the inputs that they name.
    pub(super) fn apply(self, job: &mut Job) -> Vec<Input> {
        let step = &mut job.step;
        let needs = &mut step.needs;
        job.name = self.name.or(job.name.take());
        needs.cores = self.cores.unwrap_or(needs.cores);
        needs.memory = self.memory.unwrap_or(needs.memory);
        needs.disk = self.disk.unwrap_or(needs.disk);
        needs.gpus = self.gpus.unwrap_or(needs.gpus);
        needs.time = self.time.or(needs.time);
        needs.network |= self.network;
        needs.require.extend(self.require);
        if !self.site.is_empty() {
            needs.sites = self.site.into_iter().collect();
        }
        step.env.extend(self.env);
        step.outputs.extend(self.output);
        step.array = self.array.or(step.array.take());
        step.retries = self.retries.unwrap_or(step.retries);
        step.at_most_once |= self.at_most_once;
        self.input
    }
}
