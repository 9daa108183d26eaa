//! `lending`: what does it cost guests when owners take their workstations back?
//!
//! One site without cores sends a sweep of long tasks to some workstations, at midnight. In each
//! hour from 9 to 18, each owner is at the desk by an even chance, and then submits one job for
//! the whole machine.

use std::fmt;
use std::time::Duration;

use clap::{Args, value_parser};
use fastrand::Rng;
use serde::Serialize;
use smartgrid_magate::{Policy, Submission};
use smartgrid_proto::{
    Action, Capacity, Ending, Job, JobId, Needs, NotLending, Outcome, Plan, Step, Sweep, Timestamp,
    Usage,
};

use crate::report::{Failure, rounded};
use crate::world::{Conditions, Fact, Purpose, Spec, World, work_done};

const MINUTE: Duration = Duration::from_secs(60);
const CORES: u32 = 4;
/// The guests' tasks for each core, and the mean minutes of one; they vary by half of that.
const TASKS_PER_CORE: u32 = 12;
const GUEST_MINUTES: u32 = 180;
const OWNER_MINUTES: u32 = 10;
/// `lend_when_idle`, in minutes.
const IDLE: u32 = 15;

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// How many workstations lend their cores
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u32).range(1..=100))]
    workstations: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Rule {
    None,
    PreemptAfter,
    LendHours,
    LendWhenIdle,
}

#[derive(Debug, Serialize)]
pub(crate) struct Summary {
    runs: Vec<Measures>,
}

#[derive(Debug, Serialize)]
struct Measures {
    rule: Rule,
    checkpoints: bool,
    evictions: usize,
    /// The share of the guests' time on cores that went into work that was done again.
    wasted: f64,
    guests_hours: f64,
    owners_mean_wait_minutes: f64,
}

pub(crate) fn run(options: &Options, conditions: Conditions) -> Result<Summary, Failure> {
    if conditions.churn > 0.0 {
        return Err(Failure::BadInput(
            "`lending` counts only what evictions waste, so it takes no --churn".into(),
        ));
    }
    let rules = [Rule::PreemptAfter, Rule::LendHours, Rule::LendWhenIdle];
    let runs = rules.into_iter().flat_map(|rule| [(rule, false), (rule, true)]);
    let runs = [(Rule::None, false)].into_iter().chain(runs);
    Ok(Summary {
        runs: runs
            .map(|(rule, checkpoints)| measure(options, conditions, rule, checkpoints))
            .collect(),
    })
}

fn guest_time(task: u64) -> Duration {
    (MINUTE * GUEST_MINUTES).mul_f64(0.5 + Rng::with_seed(task).f64())
}

fn community(workstations: u32, conditions: Conditions, rule: Rule) -> World {
    let spec = |cores| Spec {
        capacity: Capacity {
            cores,
            extensions: Job::known_extensions().map(Into::into).collect(),
            ..Capacity::default()
        },
        policy: Policy {
            preempt_after: (rule == Rule::PreemptAfter).then_some(MINUTE),
            ..Policy::default()
        },
        nest: smartgrid_nest::Settings { round: MINUTE / 6, ..Default::default() },
        ..Spec::default()
    };
    let mut world = World::new(
        conditions,
        (0..=workstations).map(|site| spec(if site == 0 { 0 } else { CORES })),
    );
    world.program = Some(Box::new(|launch, _, _| {
        let takes = match launch.work.action.executable.as_str() {
            "guest" => guest_time(launch.attempt.attempt.task.0) - work_done(launch),
            _ => MINUTE * OWNER_MINUTES,
        };
        let usage =
            Usage { started: Some(Timestamp::default()), wall: takes.into(), ..Usage::default() };
        (takes, Outcome { usage, ..Outcome::bare(Ending::Exited(0)) })
    }));
    world.join_all();
    world.run_for(MINUTE * 5);
    world
}

fn submit(world: &mut World, node: usize, job: Job) -> JobId {
    let submission =
        Submission::new(Plan::new(job).expect("the job is valid"), Timestamp::default());
    let submitted = world.call(node, Purpose::Scheduling, |magate, store, now| {
        magate.submit(store, now, submission)
    });
    submitted.and_then(Result::ok).expect("the node is up, and takes jobs")
}

fn measure(
    &Options { workstations }: &Options,
    conditions: Conditions,
    rule: Rule,
    checkpoints: bool,
) -> Measures {
    let (mut world, mut owners) =
        (community(workstations, conditions, rule), Rng::with_seed(conditions.seed));
    let (start, tasks) = (world.now(), workstations * CORES * TASKS_PER_CORE);
    let checkpoint = Vec::from_iter(checkpoints.then(|| "state".parse().expect("it is a path")));
    let mut sweep =
        Job::from(Action { executable: "guest".into(), checkpoint, ..Action::default() });
    let array = Sweep::Array(format!("1-{tasks}").parse().expect("it is an array"));
    sweep.steps[0] = Step { sweep: Some(array), ..sweep.steps[0].clone() };
    let guests = submit(&mut world, 0, sweep);

    let (mut submitted, mut leaves_at) = (Vec::new(), vec![0; world.nodes.len()]);
    let (mut spent, mut evictions, mut succeeded, mut guests_took) =
        (Duration::ZERO, 0, 0, Duration::ZERO);
    for minute in 0.. {
        world.journal = Some(Vec::new());
        let hour = minute / 60 % 24;
        for (node, leaves_at) in leaves_at.iter_mut().enumerate().skip(1) {
            let arrives =
                minute % 60 == 0 && (9..18).contains(&hour) && owners.bool() && succeeded < tasks;
            *leaves_at = if arrives { minute + 60 + IDLE } else { *leaves_at };
            let objection = match rule {
                Rule::LendHours if (8..18).contains(&hour) => Some(NotLending::OutsideHours),
                Rule::LendWhenIdle if minute < *leaves_at => Some(NotLending::InUse),
                _ => None,
            };
            world.call(node, Purpose::Scheduling, |magate, store, now| {
                magate.review_lending(store, now, Timestamp::default(), objection)
            });
            if arrives {
                let needs = Needs {
                    cores: CORES,
                    sites: [world.nodes[node].id().to_string()].into(),
                    ..Needs::default()
                };
                let job = Action { executable: "owner".into(), needs, ..Action::default() }.into();
                submitted.push((submit(&mut world, node, job), world.now()));
            }
        }
        world.run_for(MINUTE);
        for fact in world.journal.take().into_iter().flatten() {
            if let Fact::Ended(id, outcome) = fact
                && id.job == guests
            {
                spent += outcome.usage.wall.duration();
                evictions += usize::from(matches!(outcome.ending, Ending::Evicted(_)));
                succeeded += u32::from(outcome.ending == Ending::Exited(0));
                guests_took = world.now() - start;
            }
        }
        if world.jobs_ended > submitted.len() {
            break;
        }
    }
    let useful: Duration = (0..tasks.into()).map(guest_time).sum();
    let wait = |&(job, at): &(JobId, Duration)| {
        world.runs.iter().find(|(id, _)| id.job == job).expect("it has ended").1.start - at
    };
    let waited: Duration = submitted.iter().map(wait).sum();
    Measures {
        rule,
        checkpoints,
        evictions,
        wasted: rounded(spent.saturating_sub(useful).div_duration_f64(spent), 4),
        guests_hours: rounded(guests_took.div_duration_f64(MINUTE * 60), 1),
        owners_mean_wait_minutes: rounded(
            waited.div_duration_f64(MINUTE) / submitted.len().max(1) as f64,
            1,
        ),
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "rule            checkpoints  evictions  wasted  guests take  owners wait")?;
        for run in &self.runs {
            let rule = match run.rule {
                Rule::None => "none",
                Rule::PreemptAfter => "preempt_after",
                Rule::LendHours => "lend_hours",
                Rule::LendWhenIdle => "lend_when_idle",
            };
            let checkpoints = if run.checkpoints { "yes" } else { "no" };
            write!(f, "{rule:16}{checkpoints:11}{:11}{:7.1}%", run.evictions, run.wasted * 100.0)?;
            writeln!(f, "{:11.1} h{:9.1} min", run.guests_hours, run.owners_mean_wait_minutes)?;
        }
        Ok(())
    }
}
