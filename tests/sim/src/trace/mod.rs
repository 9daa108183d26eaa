//! `trace`: does a community schedule a real workload as well as one central queue would?

mod model;
mod plot;
mod replay;
mod swf;

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde::Serialize;
use smartgrid_magate::WaitOrder;
use smartgrid_proto::Span;

use self::model::{Waits, ideal_starts};
use self::swf::TraceJob;
use crate::report::{Failure, Output, rounded};
use crate::scripts::{PolicyOption, vouch_for};
use crate::world::{Conditions, MAX_NODES, Purpose, Spec};

const MAX_SLOTS: f64 = 1e7;

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// A trace in the Standard Workload Format, plain or gzipped; each partition is a site
    #[arg(value_name = "FILE.swf")]
    file: PathBuf,
    /// How busy each site's own jobs would keep it, which decides its slots
    #[arg(long, value_name = "L", value_parser = load)]
    load: f64,
    /// The order in which a site serves the queues in its wait queue
    #[arg(long, default_value = "default")]
    order: Order,
    #[command(flatten)]
    policy: PolicyOption,
    /// Replay only the jobs submitted from this time on
    #[arg(long, value_name = "TIME", default_value = "0")]
    from: Span,
    /// Replay only the jobs submitted before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Span>,
    /// The Nests' period of upkeep; a real node's 1s makes a long trace slow
    #[arg(long, value_name = "TIME", default_value = "60s")]
    round: Span,
    /// Write where and when each job ran, as CSV
    #[arg(long, value_name = "FILE")]
    schedule: Option<PathBuf>,
    /// Draw how many jobs wait over time
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Order {
    Fifo,
    Classes,
    Default,
}

fn load(text: &str) -> Result<f64, &'static str> {
    let load = text.parse().ok().filter(|load| (0.001..=100.0).contains(load));
    load.ok_or("expected a number from 0.001 to 100, such as 0.7")
}

#[derive(Debug, Serialize)]
pub(crate) struct Summary {
    load: f64,
    jobs: usize,
    sites: usize,
    slots: u32,
    #[serde(flatten)]
    community: Waits,
    central: Waits,
    isolated: Waits,
    /// The part of the mean wait during which a slot was free.
    needless_wait_s: f64,
    /// The share of jobs that ran away from their home.
    migrated: f64,
    /// Those of the MaGates, of discovery, and changed adverts.
    scheduling_messages_per_job: f64,
    of_which_discovery: f64,
    of_which_adverts: f64,
    upkeep_messages_per_site_and_round: f64,
    round_s: f64,
}

pub(crate) fn run(options: &Options, conditions: Conditions) -> Result<Summary, Failure> {
    let (jobs, policy) = (read(options)?, options.policy.load()?.unwrap_or_default());
    let slots = sized(&jobs, options)?;
    let schedule = Output::create(options.schedule.as_deref())?;
    let plot = Output::create(options.plot.as_deref())?;
    let round = options.round.duration().max(Duration::from_millis(100));
    let order = match options.order {
        Order::Fifo => WaitOrder::Fifo,
        Order::Classes => WaitOrder::Classes,
        Order::Default => WaitOrder::default(),
    };
    let spec = Spec {
        order,
        policy,
        nest: smartgrid_nest::Settings { round, ..Default::default() },
        ..Spec::default()
    };
    let replay = replay::replay(&jobs, &slots, &spec, conditions);
    let replay = vouch_for(&spec.policy).and(replay)?;
    schedule.write(|| csv(&jobs, &replay.schedule, options.from.duration()))?;

    let starts: Vec<Duration> = replay.schedule.iter().map(|&(_, start)| start).collect();
    let migrated =
        jobs.iter().zip(&replay.schedule).filter(|(job, (site, _))| job.site != *site).count();
    let all_slots: u32 = slots.values().sum();
    let central = ideal_starts(&jobs, &[((), all_slots)].into(), |_| ());
    let title = format!("{} jobs at {} sites, load {}", jobs.len(), slots.len(), options.load);
    plot.write(|| plot::svg(&title, &jobs, &starts, &central))?;
    let per_job = |messages: u64| rounded(messages as f64 / jobs.len() as f64, 2);
    let traffic = replay.traffic;
    let scheduling =
        traffic[Purpose::Scheduling] + traffic[Purpose::Discovery] + traffic[Purpose::Advert];
    let rounds = replay.lasted.div_duration_f64(round);
    let upkeep = traffic[Purpose::Upkeep] as f64 / slots.len() as f64 / rounds;
    Ok(Summary {
        load: options.load,
        jobs: jobs.len(),
        sites: slots.len(),
        slots: all_slots,
        community: Waits::of(&jobs, &starts),
        central: Waits::of(&jobs, &central),
        isolated: Waits::of(&jobs, &ideal_starts(&jobs, &slots, |job| job.site)),
        needless_wait_s: rounded(model::needless_wait(&jobs, &starts, all_slots), 1),
        migrated: per_job(migrated as u64),
        scheduling_messages_per_job: per_job(scheduling),
        of_which_discovery: per_job(traffic[Purpose::Discovery]),
        of_which_adverts: per_job(traffic[Purpose::Advert]),
        upkeep_messages_per_site_and_round: rounded(upkeep, 2),
        round_s: round.as_secs_f64(),
    })
}

/// The jobs of the chosen slice, with times counted from its start.
fn read(Options { file, from, until, .. }: &Options) -> Result<Vec<TraceJob>, Failure> {
    let mut jobs = swf::read(open(file).map_err(|error| Failure::file("read", file, error))?)
        .map_err(|malformed| Failure::BadInput(format!("{}:{malformed}", file.display())))?;
    jobs.retain(|job| {
        (from.duration()..until.map_or(Duration::MAX, Span::duration)).contains(&job.submit)
    });
    jobs.iter_mut().for_each(|job| job.submit -= from.duration());
    let problem = match jobs.last() {
        None => "it has no job with a run time in that span",
        Some(last) if last.submit.is_zero() => {
            "all its jobs are submitted at once, so it has no load"
        }
        Some(_) => return Ok(jobs),
    };
    Err(Failure::file("replay", file, problem))
}

fn open(path: &Path) -> std::io::Result<Box<dyn BufRead>> {
    let mut file = BufReader::new(File::open(path)?);
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(file))),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            return Err(std::io::Error::other("it is in UTF-16; save it as UTF-8"));
        }
        _ => Box::new(file),
    })
}

fn sized(jobs: &[TraceJob], options: &Options) -> Result<BTreeMap<i64, u32>, Failure> {
    let slots = model::slots(jobs, options.load);
    if slots.len() > MAX_NODES || slots.values().sum::<f64>() > MAX_SLOTS {
        let problem = format!("it would take more than {MAX_NODES} sites or {MAX_SLOTS} slots");
        return Err(Failure::file("replay", &options.file, problem));
    }
    Ok(slots.into_iter().map(|(site, slots)| (site, (slots as u32).max(1))).collect())
}

fn csv(jobs: &[TraceJob], schedule: &[(i64, Duration)], from: Duration) -> String {
    let mut text = "job,site,submit,start,end\n".to_owned();
    for (job, &(site, start)) in jobs.iter().zip(schedule) {
        let [submit, start, end] =
            [job.submit, start, start + job.run].map(|time| (from + time).as_micros() as f64 / 1e6);
        writeln!(text, "{},{site},{submit},{start},{end}", job.number)
            .expect("a string takes any text");
    }
    text
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { jobs, slots, sites, load, round_s, .. } = self;
        writeln!(f, "{jobs} jobs on {slots} slots at {sites} sites, load {load}\n")?;
        writeln!(f, "wait in seconds         mean         p95     longest  slowdown")?;
        for (name, waits) in [
            ("isolated sites", self.isolated),
            ("central queue", self.central),
            ("community", self.community),
        ] {
            let Waits { mean_wait_s, p95_wait_s, longest_wait_s, mean_bounded_slowdown } = waits;
            writeln!(
                f,
                "{name:16}{mean_wait_s:12.1}{p95_wait_s:12.1}{longest_wait_s:12.1}{mean_bounded_slowdown:10.2}"
            )?;
        }
        writeln!(f, "\n{} s of the mean wait passed while a slot was free", self.needless_wait_s)?;
        writeln!(f, "{:.0}% of the jobs ran away from their home", self.migrated * 100.0)?;
        let Self { scheduling_messages_per_job: all, of_which_discovery, of_which_adverts, .. } =
            self;
        writeln!(
            f,
            "{all} scheduling messages a job, {of_which_discovery} of them for discovery and {of_which_adverts} adverts"
        )?;
        let upkeep = self.upkeep_messages_per_site_and_round;
        writeln!(f, "{upkeep} messages of upkeep for each site and round of {round_s} s")
    }
}
