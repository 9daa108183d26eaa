//! An attribute's value, read as what the attribute takes.

use std::fmt::Display;
use std::str::FromStr;

use smartgrid_classad::{Evaluator, Expr, Problem, Value as Literal, limits};
use smartgrid_proto::template;

use super::document::{Scope, path};
use super::graph::Node;
use super::syntax::{Item, ItemKind};
use crate::{Builder, ReadError, Result};

/// The most references that lead on from one another, which also ends a circle of them.
const MAX_HOPS: usize = 16;

/// An item, and the scope in which it is written.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub(super) scope: Scope<'a>,
    /// The name of its attribute.
    pub(super) name: &'a str,
    pub(super) item: &'a Item,
    /// The node through whose `OutputSandbox` it was reached.
    pub(super) supplier: Option<&'a Node>,
}

impl<'a> Value<'a> {
    pub(super) fn offset(self) -> usize {
        self.item.offset
    }

    pub(super) fn error(self, message: impl Display) -> ReadError {
        ReadError::new(self.offset(), message)
    }

    pub(super) fn warn(self, builder: &mut Builder, message: impl Display) {
        builder.warnings.push(self.error(message));
    }

    pub(super) fn must_be(self, what: &str) -> ReadError {
        self.error(format!("{} must be {what}", self.name))
    }

    fn circular(self) -> ReadError {
        self.error(format!("{} leads to itself, or through over {MAX_HOPS} references", self.name))
    }

    pub(super) fn record(self) -> Option<Scope<'a>> {
        let ItemKind::Record(ad) = &self.item.kind else { return None };
        Some(Scope { ad, ..self.scope })
    }

    /// Its items as they are written, if it is a list.
    pub(super) fn list(self) -> Option<Vec<Self>> {
        let ItemKind::List(items) = &self.item.kind else { return None };
        Some(items.iter().map(|item| Self { item, ..self }).collect())
    }

    /// One of its items. A lone value is a list of one.
    pub(super) fn at(self, index: usize) -> Option<Self> {
        match &self.item.kind {
            ItemKind::List(items) => Some(Self { item: items.get(index)?, ..self }),
            _ => (index == 0).then_some(self),
        }
    }

    /// What it refers to, or else itself. DIRAC's `JobName = jobName` is a word, not a circle.
    pub(super) fn followed(mut self) -> Result<Self> {
        for _ in 0..MAX_HOPS {
            self.scope.charge_text(self.item.written().unwrap_or_default())?;
            let ItemKind::Code(code) = &self.item.kind else { return Ok(self) };
            let Ok(expr) = code.parse::<Expr>() else { return Ok(self) };
            match self.scope.resolve(&expr).filter(|next| next.offset() != self.offset()) {
                Some(next) => self = Self { supplier: next.supplier.or(self.supplier), ..next },
                None if is_rooted(&expr) => {
                    return Err(self.error(format!("{code} names nothing in this file")));
                }
                None => return Ok(self),
            }
        }
        Err(self.circular())
    }

    /// The single values in it, through any lists and references.
    pub(super) fn items(self) -> Result<Vec<Self>> {
        let (mut items, mut pending) = (Vec::new(), vec![(self, 0)]);
        while let Some((value, depth)) = pending.pop() {
            let value = value.followed()?;
            match value.list() {
                Some(_) if depth == MAX_HOPS => return Err(self.circular()),
                Some(inner) => pending.extend(inner.into_iter().rev().map(|it| (it, depth + 1))),
                None => items.push(value),
            }
        }
        Ok(items)
    }

    /// A string, the result of a computation, or a word as it is written.
    fn unfilled(self) -> Result<String> {
        let written = self.item.written().ok_or_else(|| self.must_be("one value"))?;
        let ItemKind::Code(code) = &self.item.kind else { return Ok(written.to_owned()) };
        // Without a space, a quote or a call, `2024-01-31` and `in/data` are words.
        let is_computed = code.replace("%(", "").contains([' ', '"', '(']);
        if is_computed && code.parse::<Expr>().is_ok() {
            let result =
                Evaluator::new(&|_: &str| Literal::Undefined).evaluate(&self.expression()?);
            return result.text().ok_or_else(|| {
                self.error(format!("{} is {result} here", self.name)).hint("put a text in quotes")
            });
        }
        Ok(code.clone())
    }

    /// Its text, for a place that has one value in all of a step's tasks.
    pub(super) fn text(self) -> Result<String> {
        self.filled(&self.unfilled()?)
    }

    fn filled(self, text: &str) -> Result<String> {
        let filled = self.scope.binding.map_or_else(|| Ok(text.to_owned()), |it| it.text(text));
        self.charged(filled)
    }

    /// Its text, with a placeholder for each parameter.
    pub(super) fn template(self) -> Result<String> {
        let text = self.unfilled()?;
        self.charged(
            self.scope.binding.map_or_else(|| Ok(template::escape(&text)), |it| it.template(&text)),
        )
    }

    fn charged(self, text: Result<String, &str>) -> Result<String> {
        let text = text.map_err(|why| self.error(why))?;
        self.scope.charge_text(&text).map(|()| text)
    }

    fn parsed<T: FromStr>(self, what: &str) -> Result<T> {
        self.text()?.trim().to_ascii_lowercase().parse().map_err(|_| self.must_be(what))
    }

    pub(super) fn whole<T: FromStr>(self) -> Result<T> {
        self.parsed("a whole number within its range")
    }

    pub(super) fn positive(self) -> Result<u32> {
        self.parsed("a whole number above 0").map(std::num::NonZeroU32::get)
    }

    pub(super) fn flag(self) -> Result<bool> {
        self.parsed("true or false")
    }

    /// The value as an expression, with the job's own attributes written into it.
    pub(super) fn expression(self) -> Result<Expr> {
        self.inlined(0, &mut (16 * limits::BYTES))
    }

    /// `room` is how many bytes may yet be written into the whole.
    fn inlined(self, hops: usize, room: &mut usize) -> Result<Expr> {
        let size = 1 + self.item.written().map_or(0, str::len);
        let too_long = || self.error(Problem::PastLimit(limits::BYTES, "bytes"));
        *room = room.checked_sub(size).ok_or_else(too_long)?;
        let expr = match &self.item.kind {
            _ if hops == MAX_HOPS => return Err(self.circular()),
            ItemKind::Text(text) => Expr::Literal(Literal::Text(self.filled(text)?)),
            ItemKind::Code(code) => {
                let parsed = self.filled(code)?.parse::<Expr>();
                let mut expr =
                    parsed.map_err(|it| ReadError::new(self.offset() + it.offset, it))?;
                self.inline_into(&mut expr, hops, room)?;
                expr
            }
            ItemKind::List(items) => {
                let items = items.iter().map(|item| Self { item, ..self }.inlined(hops + 1, room));
                Expr::List(items.collect::<Result<_, _>>()?)
            }
            ItemKind::Record(_) => {
                return Err(self.must_be("no record, to be used in an expression"));
            }
        };
        if expr.depth() > limits::DEPTH { Err(self.error(Problem::TOO_DEEP)) } else { Ok(expr) }
    }

    fn inline_into(self, expr: &mut Expr, hops: usize, room: &mut usize) -> Result<()> {
        if let Some(value) = self.scope.resolve(expr) {
            *expr = value.inlined(hops + 1, room)?;
        } else if path(expr).is_none() && !matches!(expr, Expr::Record(..)) {
            expr.children_mut().iter_mut().try_for_each(|it| self.inline_into(it, hops, room))?;
        }
        Ok(())
    }
}

/// Whether it can only be a reference, unlike DIRAC's file name `root.log`.
fn is_rooted(expr: &Expr) -> bool {
    match expr {
        Expr::Index(_) => true,
        _ => path(expr).is_some_and(|path| {
            path[0] == "root"
                && path.get(1).is_some_and(|it| it == "nodes" || it.contains("sandbox"))
        }),
    }
}
