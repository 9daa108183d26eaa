//! Fuzzy rule bases in the Fuzzy Control Language of IEC 61131-7, with the additions of
//! jFuzzyLogic and fuzzylite.
//!
//! This crate turns text into a [`RuleBase`], or into an [`Error`] that points at the place, and
//! evaluates it. It touches no clock, file or socket, and remembers nothing between evaluations.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod error;
pub mod limits;
mod method;
mod operator;
mod output;
mod read;
mod rule;
mod shape;

pub use error::Error;

use output::Output;
use rule::{Input, Rule};

type Result<T, E = Error> = std::result::Result<T, E>;

/// All the function blocks of one file, side by side.
#[derive(Debug, Clone, PartialEq)]
pub struct RuleBase {
    blocks: Vec<FunctionBlock>,
}

impl RuleBase {
    /// Reads a file's text, within the [`limits`].
    pub fn parse(text: &str) -> Result<Self> {
        read::function_blocks(text).map(|blocks| Self { blocks })
    }

    /// The names of the inputs, each once, in the order of their declarations.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        let all = || self.blocks.iter().flat_map(|block| &block.inputs).map(|it| it.name.as_str());
        let is_first = move |at, name| all().take(at).all(|earlier| earlier != name);
        all().enumerate().filter_map(move |(at, name)| is_first(at, name).then_some(name))
    }

    /// The names of the outputs, in the order of their declarations. One that several function
    /// blocks declare is called `block.output` for each.
    pub fn outputs(&self) -> impl Iterator<Item = &str> {
        self.blocks.iter().flat_map(|block| &block.outputs).map(|output| output.name.as_str())
    }

    /// Each of the [`outputs`](Self::outputs) with its value, which is finite. An output for which
    /// no rule fires has its default, or no value if that is not a number.
    ///
    /// `value_of` is asked for each of the [`inputs`](Self::inputs). Nothing that is said of one
    /// with no value, or with NaN, holds, negated or not; the other side of an `OR` still may.
    pub fn evaluate(&self, value_of: impl Fn(&str) -> Option<f64>) -> Vec<(&str, Option<f64>)> {
        let results = self.blocks.iter().flat_map(|block| block.results(&value_of));
        results.map(|(output, value)| (&*output.name, value.or(output.default))).collect()
    }

    /// One output's value as in [`evaluate`](Self::evaluate), but never its default.
    pub fn infer(&self, output: &str, value_of: impl Fn(&str) -> Option<f64>) -> Option<f64> {
        let mut results = self.blocks.iter().flat_map(|block| block.results(&value_of));
        results.find(|(it, _)| it.name == output)?.1
    }
}

#[derive(Debug, Clone, PartialEq)]
struct FunctionBlock {
    name: String,
    inputs: Vec<Input>,
    outputs: Vec<Output>,
    rules: Vec<Rule>,
}

impl FunctionBlock {
    fn results(
        &self,
        value_of: &dyn Fn(&str) -> Option<f64>,
    ) -> impl Iterator<Item = (&Output, Option<f64>)> {
        let values: Vec<Option<f64>> = (self.inputs.iter())
            .map(|input| value_of(&input.name).filter(|value| !value.is_nan()))
            .map(|value| value.map(|value| value.clamp(-limits::MAGNITUDE, limits::MAGNITUDE)))
            .collect();
        let mut fired = vec![Vec::new(); self.outputs.len()];
        for (output, firing) in self.rules.iter().flat_map(|it| it.fire(&self.inputs, &values)) {
            fired[output].push(firing);
        }
        let outputs = self.outputs.iter().zip(fired);
        outputs.map(move |(output, fired)| (output, output.defuzzify(&fired, &values)))
    }
}
