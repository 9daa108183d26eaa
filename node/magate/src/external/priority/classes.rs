//! What an operator says about the classes: the share of each, or their very thresholds.

/// As many as a class's rank can count on the wire.
const MAX_CLASSES: usize = u8::MAX as usize;
/// The thresholds are found by sorting the window, which may happen at every offer.
const MAX_WINDOW: usize = 10_000;

/// How a site's classes are bounded.
#[derive(Debug, Clone, PartialEq)]
pub enum Classes {
    /// By thresholds that follow what is offered.
    Tuned(Target),
    /// By thresholds that never move.
    Fixed(Thresholds),
}

impl Classes {
    /// How many there are; at least one.
    pub(crate) fn count(&self) -> u8 {
        match self {
            Self::Tuned(target) => target.shares.len() as u8,
            Self::Fixed(Thresholds(all)) => all.len() as u8 + 1,
        }
    }
}

/// Why some classes cannot be had.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum InvalidClasses {
    #[error("there can be from 1 to {MAX_CLASSES} classes, and this makes {0}")]
    Count(usize),
    #[error("each class's share is a number above 0, and {0} is not")]
    Share(f64),
    #[error("the window is from 1 to {MAX_WINDOW}, and {0} is not")]
    Window(usize),
    #[error("the tolerance is from 0% to 100%")]
    Tolerance,
    #[error("each threshold is a finite number, higher than the one before it")]
    Thresholds,
}

/// The distribution that a classifier keeps to, and how closely.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    /// From the lowest class up. They add up to 1.
    shares: Vec<f64>,
    pub(super) window: usize,
    pub(super) tolerance: f64,
}

impl Target {
    /// Classes with these shares, from the lowest up. Only their ratio counts.
    pub fn new(shares: &[f64]) -> Result<Self, InvalidClasses> {
        if !(1..=MAX_CLASSES).contains(&shares.len()) {
            return Err(InvalidClasses::Count(shares.len()));
        }
        if let Some(&bad) = shares.iter().find(|&&share| !(share > 0.0 && share < 1e300)) {
            return Err(InvalidClasses::Share(bad));
        }
        let total: f64 = shares.iter().sum();
        let shares = shares.iter().map(|share| share / total).collect();
        Ok(Self { shares, window: 250, tolerance: 0.02 })
    }

    /// The same, judged by the latest `window` measures.
    pub fn with_window(self, window: usize) -> Result<Self, InvalidClasses> {
        let is_valid = (1..=MAX_WINDOW).contains(&window);
        is_valid.then_some(Self { window, ..self }).ok_or(InvalidClasses::Window(window))
    }

    /// The same, with thresholds that stay while the window is within this [distance](Self::distance).
    pub fn with_tolerance(self, tolerance: f64) -> Result<Self, InvalidClasses> {
        let is_valid = (0.0..=1.0).contains(&tolerance);
        is_valid.then_some(Self { tolerance, ..self }).ok_or(InvalidClasses::Tolerance)
    }

    /// For each class but the lowest, the share of all below it.
    pub fn cuts(&self) -> impl Iterator<Item = f64> {
        self.shares[..self.shares.len() - 1].iter().scan(0.0, |below, share| {
            *below += share;
            Some(*below)
        })
    }

    /// The Euclidean distance from the shares that these classes have, each counted from 0.
    pub fn distance(&self, classes: impl ExactSizeIterator<Item = u8>) -> f64 {
        let (each, mut missing) = (1.0 / classes.len() as f64, self.shares.clone());
        classes.for_each(|class| missing[usize::from(class)] -= each);
        missing.iter().map(|share| share * share).sum::<f64>().sqrt()
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::new(&[1.0; 5]).expect("five equal shares are valid")
    }
}

/// The measure at which each class but the lowest begins, in rising order.
#[derive(Debug, Clone, PartialEq)]
pub struct Thresholds(pub(super) Vec<f64>);

impl Thresholds {
    /// With none, there is one class.
    pub fn new(all: Vec<f64>) -> Result<Self, InvalidClasses> {
        if all.len() >= MAX_CLASSES {
            Err(InvalidClasses::Count(all.len() + 1))
        } else if all.iter().all(|it| it.is_finite()) && all.is_sorted_by(|a, b| a < b) {
            Ok(Self(all))
        } else {
            Err(InvalidClasses::Thresholds)
        }
    }
}
