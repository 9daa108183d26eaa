//! Priority classes: a measure turns a queue into a number, and thresholds turn that into a class.

mod classes;
mod classifier;
mod measure;
mod parser;

use std::time::Duration;

pub use self::classes::{Classes, InvalidClasses, Target, Thresholds};
pub use self::classifier::Classifier;
pub use self::measure::Measure;
pub use self::parser::InvalidMeasure;

/// How a site sorts the queues in its wait queue into classes.
#[derive(Debug, Clone, PartialEq)]
pub struct Priorities {
    /// The higher a queue measures, the higher its class.
    pub measure: Measure,
    /// Where one class ends and the next begins.
    pub classes: Classes,
    /// The wait after which a queue rises by one class.
    pub ageing: Duration,
}

impl Default for Priorities {
    fn default() -> Self {
        Self {
            measure: Measure::default(),
            classes: Classes::Tuned(Target::default()),
            ageing: Duration::from_secs(3600),
        }
    }
}
