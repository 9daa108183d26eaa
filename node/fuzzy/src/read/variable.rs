//! The variables of a function block: their declarations, and the blocks that give their terms.

use super::cursor::{Cursor, resolve};
use super::lexer::Token;
use super::term::{Term, term};
use crate::method::Method;
use crate::operator::Accumulation;
use crate::output::{Crisp, Output, Terms};
use crate::rule::Input;
use crate::shape::Shape;
use crate::{Result, limits};

const TYPES: &[&str] = &["REAL", "LREAL", "INT", "DINT", "UINT", "BOOL"];

#[derive(Clone, Copy)]
pub(super) enum Role {
    Input,
    Output,
}

/// What has been read of a function block's variables.
#[derive(Default)]
pub(super) struct Variables<'a> {
    inputs: Vec<Variable<'a>>,
    outputs: Vec<Variable<'a>>,
}

#[derive(Default)]
pub(super) struct Variable<'a> {
    pub(super) name: Token<'a>,
    pub(super) accumulation: Option<Accumulation>,
    terms: Vec<(Token<'a>, Term)>,
    range: Option<(f64, f64)>,
    method: Option<Method>,
    /// Once stated, it may still be no number.
    default: Option<Option<f64>>,
}

impl<'a> Variables<'a> {
    pub(super) fn variables(&mut self, role: Role) -> &mut Vec<Variable<'a>> {
        match role {
            Role::Input => &mut self.inputs,
            Role::Output => &mut self.outputs,
        }
    }

    /// Takes the name of a declared variable, and gives that with its position.
    pub(super) fn named(
        &mut self,
        cursor: &mut Cursor,
        role: Role,
    ) -> Result<(usize, &mut Variable<'a>)> {
        let what = match role {
            Role::Input => "input",
            Role::Output => "output",
        };
        let name = cursor.word(&format!("an {what}"))?;
        let variables = self.variables(role);
        let at = resolve(name, what, &Vec::from_iter(variables.iter().map(|it| it.name.text)))?;
        Ok((at, &mut variables[at]))
    }

    /// Reads the rest of a `VAR_INPUT` or `VAR_OUTPUT` section.
    pub(super) fn declare(&mut self, cursor: &mut Cursor<'a>, role: Role) -> Result<()> {
        while !cursor.accept("END_VAR") {
            let first = self.variables(role).len();
            loop {
                let name = cursor.word("a variable or `END_VAR`")?;
                if self.inputs.iter().chain(&self.outputs).any(|it| it.name.text == name.text) {
                    return Err(name.twice());
                }
                let variables = self.variables(role);
                variables.push(Variable { name, ..Variable::default() });
                name.within(variables.len(), limits::VARIABLES, "inputs or outputs")?;
                if !cursor.accept(",") {
                    break;
                }
            }
            cursor.expect(":")?;
            cursor.keyword(TYPES)?;
            cursor.expect(";")?;
            if cursor.ahead(1).is(":=") && cursor.accept("RANGE") {
                let range = Some(range(cursor)?);
                self.variables(role)[first..].iter_mut().for_each(|it| it.range = range);
            }
        }
        Ok(())
    }

    /// Reads the rest of a `FUZZIFY` or `DEFUZZIFY` section.
    pub(super) fn describe(&mut self, cursor: &mut Cursor<'a>, role: Role) -> Result<()> {
        let keywords: &[&str] = match role {
            Role::Input => &["TERM", "RANGE", "END_FUZZIFY"],
            Role::Output => &["TERM", "RANGE", "METHOD", "ACCU", "DEFAULT", "END_DEFUZZIFY"],
        };
        let (_, variable) = self.named(cursor, role)?;
        loop {
            match cursor.keyword(keywords)? {
                "TERM" => variable.read_term(cursor)?,
                "RANGE" => variable.range = Some(range(cursor)?),
                "METHOD" => cursor.choice(&mut variable.method, Method::NAMES)?,
                "ACCU" => cursor.choice(&mut variable.accumulation, &Accumulation::names())?,
                "DEFAULT" if variable.default.is_some() => return Err(cursor.last().twice()),
                "DEFAULT" => variable.default = Some(default(cursor)?),
                _ => return Ok(()),
            }
        }
    }

    pub(super) fn finish(self) -> Result<(Vec<Input>, Vec<Output>)> {
        let count = self.inputs.len();
        let inputs = self.inputs.into_iter().map(Variable::into_input);
        let outputs = self.outputs.into_iter().map(|output| output.into_output(count));
        Ok((inputs.collect::<Result<_, _>>()?, outputs.collect::<Result<_, _>>()?))
    }
}

impl<'a> Variable<'a> {
    pub(super) fn term_names(&self) -> Vec<&'a str> {
        self.terms.iter().map(|(name, _)| name.text).collect()
    }

    fn read_term(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let name = cursor.word("the term's name")?;
        if self.term_names().contains(&name.text) {
            return Err(name.twice());
        }
        name.within(self.terms.len() + 1, limits::TERMS, "terms of a variable")?;
        cursor.expect(":=")?;
        self.terms.push((name, term(cursor)?));
        cursor.expect(";")
    }

    fn into_input(self) -> Result<Input> {
        let shapes = self.terms.into_iter().map(|(name, term)| match term {
            Term::Fuzzy(shape) => Ok(shape),
            Term::Crisp(Crisp { factors, constant }) if factors.is_empty() => {
                Ok(Shape::Singletons(vec![(constant, 1.0)]))
            }
            Term::Crisp(_) => Err(name.invalid("is Linear, which only an output's term can be")),
        });
        Ok(Input { name: self.name.text.into(), terms: shapes.collect::<Result<_, _>>()? })
    }

    fn into_output(self, inputs: usize) -> Result<Output> {
        let method = self.method.unwrap_or(Method::Centroid);
        let (mut values, mut shapes) = (Vec::new(), Vec::new());
        for (name, term) in self.terms {
            match term {
                Term::Crisp(value) if ![0, inputs].contains(&value.factors.len()) => {
                    return Err(name.invalid("needs a factor for each input, and then a constant"));
                }
                Term::Crisp(value) => values.push(value),
                Term::Fuzzy(Shape::Singletons(_)) => {
                    return Err(name.invalid("has several singletons; an output's term has one"));
                }
                Term::Fuzzy(_)
                    if matches!(method, Method::WeightedAverage | Method::WeightedSum) =>
                {
                    return Err(name.invalid("is not a singleton, as this METHOD needs; use COG"));
                }
                Term::Fuzzy(shape) => shapes.push(shape),
            }
            if !values.is_empty() && !shapes.is_empty() {
                return Err(name.invalid("mixes singletons and shapes among one output's terms"));
            }
        }
        let range = self.range.unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
        let terms =
            if shapes.is_empty() { Terms::Crisp(values) } else { Terms::fuzzy(shapes, range) };
        Ok(Output {
            name: self.name.text.into(),
            terms,
            method,
            accumulation: self.accumulation,
            default: self.default.flatten(),
        })
    }
}

/// `:= (low .. high);`
fn range(cursor: &mut Cursor) -> Result<(f64, f64)> {
    let keyword = cursor.last();
    cursor.expect(":=")?;
    cursor.expect("(")?;
    let low = cursor.number()?;
    cursor.expect("..")?;
    let high = cursor.number()?;
    cursor.expect(")")?;
    cursor.expect(";")?;
    let is_empty = low > high || (low == high && low.is_infinite());
    if is_empty { Err(keyword.invalid("must begin with its lower end")) } else { Ok((low, high)) }
}

/// `:= value;`. With no earlier evaluation to keep, "no change" is no value.
fn default(cursor: &mut Cursor) -> Result<Option<f64>> {
    cursor.expect(":=")?;
    let is_none = cursor.accept("NC") || cursor.accept("nan");
    let value = if is_none { None } else { Some(cursor.finite()?) };
    if cursor.accept("|") {
        cursor.expect("NC")?;
    }
    cursor.expect(";").map(|()| value)
}
