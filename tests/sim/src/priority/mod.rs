//! `priority`: does the classifier keep to its target while the jobs change?
//!
//! These are the experiments of Dazzi, Panciatici and Pasquali, with the production classifier.

mod plot;

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use clap::Args;
use fastrand::Rng;
use serde::Serialize;
use smartgrid_magate::{Classes, Classifier, Target, Thresholds};

use crate::report::{Failure, Output, rounded};
use crate::world::Conditions;

/// The paper's Table 1: the percentages of low, medium and high.
const POLICIES: [[u8; 3]; 3] = [[20, 60, 20], [70, 20, 10], [34, 33, 33]];
/// Every measure is below this.
const TOP: f64 = 5000.0;
/// A stream has four phases, each of `PHASE` jobs with measures drawn evenly from a range.
const PHASE: usize = 1250;
const UNIFORM: [Range<f64>; 4] = [const { 0.0..TOP }; 4];
/// The paper's Table 2.
const SHIFTING: [Range<f64>; 4] = [0.0..1000.0, 2500.0..3000.0, 0.0..500.0, 4500.0..TOP];

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// Draw how the thresholds move on the shifting stream
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Summary {
    jobs: usize,
    policies: Vec<Policy>,
}

#[derive(Debug, Serialize)]
struct Policy {
    target_percent: [u8; 3],
    uniform: Comparison,
    shifting: Comparison,
}

#[derive(Debug, Serialize)]
struct Comparison {
    r#static: Score,
    autonomic: Score,
}

#[derive(Debug, Serialize)]
struct Score {
    /// Of the whole stream, from low to high.
    shares: [f64; 3],
    /// Euclidean, from those to the target.
    distance: f64,
    /// The share of jobs in the class that the true quantiles of their phase would give them.
    right_class: f64,
}

/// One policy's classifier, at work on one stream.
struct Run {
    classes: Vec<u8>,
    /// As they stood after each job.
    thresholds: Vec<Vec<f64>>,
}

/// Each job's measure, and how far up its phase's range that lies.
struct Stream {
    measures: Vec<f64>,
    quantiles: Vec<f64>,
}

pub(crate) fn run(options: &Options, conditions: Conditions) -> Result<Summary, Failure> {
    if conditions.loss > 0.0 || conditions.churn > 0.0 {
        let problem = "`priority` has no network and no nodes, so it takes no --loss or --churn";
        return Err(Failure::BadInput(problem.into()));
    }
    let plot = Output::create(options.plot.as_deref())?;
    let random = &mut Rng::with_seed(conditions.seed);
    let [uniform, shifting] = [UNIFORM, SHIFTING].map(|phases| Stream::draw(phases, random));
    plot.write(|| plot::svg(&shifting))?;
    let policy = |percent| Policy {
        target_percent: percent,
        uniform: uniform.compare(&target(percent)),
        shifting: shifting.compare(&target(percent)),
    };
    Ok(Summary { jobs: uniform.measures.len(), policies: POLICIES.map(policy).into() })
}

fn target(percent: [u8; 3]) -> Target {
    Target::new(&percent.map(f64::from)).expect("the paper's policies are valid")
}

fn name([low, medium, high]: [u8; 3]) -> String {
    format!("{low}/{medium}/{high}")
}

impl Stream {
    fn draw(phases: [Range<f64>; 4], random: &mut Rng) -> Self {
        let jobs = phases.iter().flat_map(|range| std::iter::repeat_n(range, PHASE));
        let job = |Range { start, end }: &Range<f64>| {
            let quantile = random.f64();
            (start + quantile * (end - start), quantile)
        };
        let (measures, quantiles) = jobs.map(job).unzip();
        Self { measures, quantiles }
    }

    /// The static thresholds are those that would be right if the measures filled their range.
    fn compare(&self, target: &Target) -> Comparison {
        let fixed = Thresholds::new(target.cuts().map(|cut| cut * TOP).collect());
        Comparison {
            r#static: self.score(target, &Classes::Fixed(fixed.expect("the cuts rise"))),
            autonomic: self.score(target, &Classes::Tuned(target.clone())),
        }
    }

    fn classify(&self, classes: &Classes) -> Run {
        let mut classifier = Classifier::default();
        let step = |&measure: &f64| {
            (classifier.admit(classes, measure), classifier.thresholds(classes).to_vec())
        };
        let (classes, thresholds) = self.measures.iter().map(step).unzip();
        Run { classes, thresholds }
    }

    fn score(&self, target: &Target, classes: &Classes) -> Score {
        let given = self.classify(classes).classes;
        let share = |count: usize| rounded(count as f64 / given.len() as f64, 4);
        let is_right = |&(&class, &quantile): &(&u8, &f64)| {
            usize::from(class) == target.cuts().filter(|&cut| cut <= quantile).count()
        };
        Score {
            shares: [0, 1, 2].map(|class| share(given.iter().filter(|&&it| it == class).count())),
            distance: rounded(target.distance(given.iter().copied()), 4),
            right_class: share(given.iter().zip(&self.quantiles).filter(is_right).count()),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} jobs in each stream\n", self.jobs)?;
        writeln!(
            f,
            "target    stream    thresholds     low  medium    high  distance  right class"
        )?;
        for Policy { target_percent, uniform, shifting } in &self.policies {
            let target = name(*target_percent);
            for (stream, both) in [("uniform", uniform), ("shifting", shifting)] {
                for (kind, score) in [("static", &both.r#static), ("autonomic", &both.autonomic)] {
                    write!(f, "{target:10}{stream:10}{kind:10}")?;
                    for share in score.shares {
                        write!(f, "{:7.1}%", share * 100.0)?;
                    }
                    writeln!(f, "{:10.3}{:12.1}%", score.distance, score.right_class * 100.0)?;
                }
            }
        }
        Ok(())
    }
}
