//! Rule blocks and their rules.

use super::cursor::{Cursor, position, resolve};
use super::lexer::Kind;
use super::variable::{Role, Variable, Variables};
use crate::operator::{Accumulation, Hedge, Norm};
use crate::rule::{Conclusion, Condition, Operators, Rule, Test, Weight};
use crate::{Result, limits};

const ITEMS: &[&str] = &["RULE", "AND", "OR", "ACT", "ACCU", "END_RULEBLOCK"];

/// Reads the rest of a `RULEBLOCK`, and adds its rules to those of earlier ones.
pub(super) fn rule_block(
    cursor: &mut Cursor,
    declared: &mut Variables,
    rules: &mut Vec<Rule>,
) -> Result<()> {
    let (opening, first) = (cursor.last(), rules.len());
    let (mut and, mut or, mut activation, mut accumulation) = (None, None, None, None);
    cursor.title(ITEMS);
    loop {
        match cursor.keyword(ITEMS)? {
            "RULE" => {
                cursor.last().within(rules.len() + 1, limits::RULES, "rules")?;
                rules.push(RuleReader { cursor, declared }.rule()?);
            }
            "AND" => cursor.choice(&mut and, Norm::AND_NAMES)?,
            "OR" => cursor.choice(&mut or, Norm::OR_NAMES)?,
            "ACT" => cursor.choice(&mut activation, Norm::AND_NAMES)?,
            "ACCU" => cursor.choice(&mut accumulation, &Accumulation::names())?,
            _ => break,
        }
    }

    let operators = Operators {
        and: and.or(or).unwrap_or_default(),
        or: or.or(and).unwrap_or_default(),
        activation: activation.unwrap_or_default(),
    };
    for rule in &mut rules[first..] {
        rule.operators = operators;
        let Some(accumulation) = accumulation else { continue };
        for conclusion in &rule.conclusions {
            let output = &mut declared.variables(Role::Output)[conclusion.output];
            if *output.accumulation.get_or_insert(accumulation) != accumulation {
                let message = format!("`{}` has another ACCU above this block", output.name.text);
                return Err(opening.error(message));
            }
        }
    }
    Ok(())
}

struct RuleReader<'r, 'c, 's> {
    cursor: &'r mut Cursor<'c>,
    declared: &'r mut Variables<'s>,
}

impl RuleReader<'_, '_, '_> {
    fn rule(&mut self) -> Result<Rule> {
        self.cursor.title(&[":", "IF"]);
        self.cursor.expect(":")?;
        self.cursor.expect("IF")?;
        let condition = self.alternatives(0)?;
        self.cursor.expect("THEN")?;
        let conclusions = self.conclusions()?;
        // fuzzylite ends a rule with its line.
        self.cursor.accept(";");
        Ok(Rule { condition, conclusions, operators: Operators::default() })
    }

    /// `AND` binds more tightly than `OR`, and `NOT` more tightly than both.
    fn alternatives(&mut self, depth: usize) -> Result<Condition> {
        self.series("OR", Condition::Or, |this| {
            this.series("AND", Condition::And, |this| this.operand(depth))
        })
    }

    fn series(
        &mut self,
        separator: &str,
        join: fn(Vec<Condition>) -> Condition,
        part: impl Fn(&mut Self) -> Result<Condition>,
    ) -> Result<Condition> {
        let mut parts = vec![part(self)?];
        while self.cursor.accept(separator) {
            parts.push(part(self)?);
        }
        Ok(<[_; 1]>::try_from(parts).map_or_else(join, |[only]| only))
    }

    fn operand(&mut self, depth: usize) -> Result<Condition> {
        self.cursor.last().within(depth, limits::DEPTH, "levels of nesting")?;
        if self.cursor.accept("NOT") {
            return Ok(Condition::Not(self.operand(depth + 1)?.into()));
        }
        if self.cursor.accept("(") {
            let inner = self.alternatives(depth + 1)?;
            return self.cursor.expect(")").map(|()| inner);
        }
        let (input, variable) = self.declared.named(self.cursor, Role::Input)?;
        if variable.term_names().is_empty() && !self.cursor.peek().is("IS") {
            return Ok(Condition::Is { input, hedges: Vec::new(), test: Test::Itself });
        }
        self.cursor.expect("IS")?;
        let hedges = hedges(self.cursor, variable);
        let is_any = !at_term(self.cursor, variable) && self.cursor.accept("ANY");
        let test = if is_any { Test::Any } else { Test::Term(term(self.cursor, variable)?) };
        Ok(Condition::Is { input, hedges, test })
    }

    /// A weight applies to all the conclusions since the one before.
    fn conclusions(&mut self) -> Result<Vec<Conclusion>> {
        let (mut weighted, mut open) = (Vec::new(), Vec::new());
        loop {
            let (output, variable) = self.declared.named(self.cursor, Role::Output)?;
            self.cursor.expect("IS")?;
            let hedges = hedges(self.cursor, variable);
            let term = term(self.cursor, variable)?;
            open.push(Conclusion { output, hedges, term, weight: Weight::Fixed(1.0) });
            if self.cursor.accept("WITH") {
                let weight = self.weight()?;
                weighted.extend(open.drain(..).map(|open| Conclusion { weight, ..open }));
            }
            let at_choice = self.cursor.ahead(1).is(":");
            if at_choice || !(self.cursor.accept(",") || self.cursor.accept("AND")) {
                return Ok([weighted, open].concat());
            }
        }
    }

    fn weight(&mut self) -> Result<Weight> {
        Ok(match self.cursor.peek().kind {
            Kind::Word => Weight::Input(self.declared.named(self.cursor, Role::Input)?.0),
            _ => Weight::Fixed(self.cursor.degree()?),
        })
    }
}

/// A term may have a hedge's name, and then hides the hedge.
fn hedges(cursor: &mut Cursor, of: &Variable) -> Vec<Hedge> {
    let next = || {
        let names = if at_term(cursor, of) { &[] } else { Hedge::NAMES };
        names.iter().find(|(name, _)| cursor.accept(name)).map(|&(_, hedge)| hedge)
    };
    std::iter::from_fn(next).collect()
}

fn at_term(cursor: &Cursor, of: &Variable) -> bool {
    position(cursor.peek(), &of.term_names()).is_some()
}

fn term(cursor: &mut Cursor, of: &Variable) -> Result<usize> {
    resolve(cursor.word("a term")?, &format!("`{}` term", of.name.text), &of.term_names())
}
