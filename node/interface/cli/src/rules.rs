//! `rules`: trying a fuzzy rule base, with no node.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use smartgrid_features::Rules;
use smartgrid_fuzzy::RuleBase;

use crate::output::or_dash;
use crate::{Failure, Result, aligned, key_value, print, print_json, read_text, warn};

/// What to do with rules.
#[derive(Debug, Subcommand)]
pub enum RulesCommand {
    /// Print the outputs of an FCL rule base for some inputs
    Eval {
        /// The rule base
        file: PathBuf,
        /// The value of each input
        #[arg(value_name = "NAME=VALUE", value_parser = input)]
        inputs: Vec<(String, f64)>,
    },
    /// Print the rules that rank sites by default, as a start for your own
    Default,
}

fn input(text: &str) -> Result<(String, f64), &'static str> {
    let (name, value) = key_value(text).map_err(|_| "expected NAME=VALUE")?;
    let value = value.trim().parse().ok().filter(|it: &f64| it.is_finite());
    Ok((name, value.ok_or("the value must be a number")?))
}

impl RulesCommand {
    pub(crate) fn run(self, json: bool) -> Result<()> {
        match self {
            Self::Eval { file, inputs } => eval(&file, inputs.into_iter().collect(), json),
            Self::Default => print(Rules::DEFAULT_TEXT),
        }
    }
}

fn eval(file: &Path, values: BTreeMap<String, f64>, json: bool) -> Result<()> {
    let rules = RuleBase::parse(&read_text(file)?)
        .map_err(|error| Failure::bad_input(format!("{}: {error}", file.display())))?;
    let inputs = Vec::from_iter(rules.inputs());
    if let Some(name) = values.keys().find(|name| !inputs.contains(&name.as_str())) {
        return Err(Failure::bad_input(format!("{} has no input {name:?}", file.display()))
            .hint(format!("its inputs are: {}", inputs.join(", "))));
    }
    let missing = Vec::from_iter(inputs.into_iter().filter(|&name| !values.contains_key(name)));
    if !missing.is_empty() {
        warn(format!("without a value, no rule fires on: {}", missing.join(", ")));
    }
    let outputs = rules.evaluate(|name| values.get(name).copied());
    let outputs = outputs.into_iter().map(|(name, value)| (name, value.map(rounded)));
    if json {
        return print_json(&BTreeMap::from_iter(outputs));
    }
    print(aligned(outputs.map(|(name, value)| [name.to_string(), or_dash(value)])))
}

/// Keeps six significant digits, beyond which a centroid is noise.
fn rounded(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}
