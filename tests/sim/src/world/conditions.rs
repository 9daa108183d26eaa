//! What the world does to every experiment.

use std::str::FromStr;
use std::time::Duration;

use clap::Args;

#[derive(Debug, Clone, Copy, Args)]
#[command(next_help_heading = "Conditions")]
pub(crate) struct Conditions {
    /// Decides everything that is drawn
    #[arg(long, global = true, default_value_t = 1)]
    pub(crate) seed: u64,
    /// How many milliseconds a message takes, drawn for each
    #[arg(long, global = true, value_name = "MIN-MAX", default_value = Latency::DEFAULT)]
    pub(crate) latency: Latency,
    /// The share of messages that vanish without a sign
    #[arg(long, global = true, value_name = "FRACTION", default_value_t = 0.0, value_parser = fraction)]
    pub(crate) loss: f64,
    /// The chance that a node crashes in a round; it is back within 20 rounds
    #[arg(long, global = true, value_name = "FRACTION", default_value_t = 0.0, value_parser = fraction)]
    pub(crate) churn: f64,
}

/// Reads a number from 0 to 1.
pub(crate) fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number| (0.0..=1.0).contains(number))
        .ok_or("expected a number from 0 to 1, such as 0.3")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Latency {
    least: u64,
    most: u64,
}

impl Latency {
    const LONGEST: u64 = 60_000;
    pub(crate) const DEFAULT: &str = "10-100";

    pub(super) fn draw(self, random: &mut fastrand::Rng) -> Duration {
        Duration::from_micros(random.u64(self.least * 1000..=self.most * 1000))
    }
}

impl FromStr for Latency {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (least, most) = text.split_once('-').unwrap_or((text, text));
        match (least.parse(), most.parse()) {
            // With no latency at all, an exchange of messages could keep time from passing.
            (Ok(least @ 1..), Ok(most @ ..=Self::LONGEST)) if least <= most => {
                Ok(Self { least, most })
            }
            _ => Err("expected milliseconds from 1 to 60000, such as 20 or 10-100"),
        }
    }
}
