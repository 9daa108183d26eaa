//! From a tree to a value, within a budget.

use crate::expr::Scope;
use crate::{Expr, Value, functions, limits};

/// What an expression is matched against: `other`, or `target`.
pub trait Target {
    /// The attribute of this name in any case, or [`Value::Undefined`].
    fn attribute(&self, name: &str) -> Value;
}

impl<F: Fn(&str) -> Value> Target for F {
    fn attribute(&self, name: &str) -> Value {
        self(name)
    }
}

/// Evaluates expressions against one target, with [`limits::WORK`] steps for them all.
///
/// A bare name is looked up in the records around it, and then in the target. `self.`, `parent.`
/// and `root.` name those records, so outside any they give `undefined`.
pub struct Evaluator<'a> {
    target: &'a dyn Target,
    budget: Budget,
    depth: usize,
}

/// The steps that are left.
pub(crate) struct Budget(usize);

/// Ends an evaluation outright. As a mere `error`, `isError` could turn it into an answer.
pub(crate) struct Exhausted;

impl Budget {
    pub(crate) fn spend(&mut self, steps: usize) -> Result<(), Exhausted> {
        self.0 = self.0.saturating_sub(steps);
        if self.0 == 0 { Err(Exhausted) } else { Ok(()) }
    }
}

/// A record that is being evaluated.
struct Frame<'a> {
    names: &'a [String],
    values: &'a [Expr],
    outer: Frames<'a>,
}

type Frames<'a> = Option<&'a Frame<'a>>;
type Evaluated = Result<Value, Exhausted>;

fn outwards(frames: Frames<'_>) -> impl Iterator<Item = &Frame<'_>> {
    std::iter::successors(frames, |frame| frame.outer)
}

impl<'a> Evaluator<'a> {
    /// An evaluator with its whole budget.
    pub fn new(target: &'a dyn Target) -> Self {
        Self { target, budget: Budget(limits::WORK), depth: 0 }
    }

    /// The value; `error` once the budget is spent, and if a record's attribute needs itself.
    pub fn evaluate(&mut self, expr: &Expr) -> Value {
        self.value(expr, None).unwrap_or(Value::Error)
    }

    /// Whether the budget is spent.
    pub fn is_exhausted(&self) -> bool {
        self.budget.0 == 0
    }

    /// Every recursion passes through here, and every value is paid for by its size.
    fn value(&mut self, expr: &Expr, frames: Frames) -> Evaluated {
        if self.depth == limits::DEPTH || self.is_exhausted() {
            return Err(Exhausted);
        }
        self.depth += 1;
        let value = self.reduce(expr, frames);
        self.depth -= 1;
        value.and_then(|value| self.budget.spend(value.weight()).map(|()| value))
    }

    fn values(&mut self, exprs: &[Expr], frames: Frames) -> Result<Vec<Value>, Exhausted> {
        exprs.iter().map(|expr| self.value(expr, frames)).collect()
    }

    fn reduce(&mut self, expr: &Expr, frames: Frames) -> Evaluated {
        match expr {
            Expr::Literal(value) => Ok(value.clone()),
            Expr::Name(name) => match self.look_up(name, outwards(frames))? {
                Some(value) => Ok(value),
                None => self.of_target(name),
            },
            Expr::Select(base, name) => self.select(base, name, frames),
            Expr::Index(parts) => self.index(parts, frames),
            Expr::Unary(operator, operand) => Ok(operator.apply(&self.value(operand, frames)?)),
            Expr::Binary(operator, parts) => {
                let left = self.value(&parts[0], frames)?;
                match operator.shortcut(&left) {
                    Some(value) => Ok(value),
                    None => Ok(operator.apply(&left, &self.value(&parts[1], frames)?)),
                }
            }
            Expr::Conditional(parts) => self.choose(&**parts, frames),
            Expr::Call(name, arguments) if name.eq_ignore_ascii_case(functions::IF_THEN_ELSE) => {
                self.choose(arguments, frames)
            }
            Expr::Call(name, arguments) => {
                let arguments = self.values(arguments, frames)?;
                functions::call(name, &arguments, &mut self.budget)
            }
            Expr::List(items) => self.values(items, frames).map(Value::List),
            Expr::Record(names, values) => {
                let values = self.values(values, Some(&Frame { names, values, outer: frames }))?;
                Ok(Value::Record(names.iter().cloned().zip(values).collect()))
            }
        }
    }

    fn choose(&mut self, parts: &[Expr], frames: Frames) -> Evaluated {
        let [condition, then, otherwise] = parts else { return Ok(Value::Error) };
        let condition = self.value(condition, frames)?;
        match condition.truth() {
            Some(truth) => self.value(if truth { then } else { otherwise }, frames),
            None => Ok(Value::propagate([&condition]).unwrap_or(Value::Error)),
        }
    }

    fn of_target(&mut self, name: &str) -> Evaluated {
        /// A target may search a thousand labels for the name.
        const STEPS: usize = 50;
        self.budget.spend(STEPS).map(|()| self.target.attribute(name))
    }

    fn look_up<'f>(
        &mut self,
        name: &str,
        frames: impl IntoIterator<Item = &'f Frame<'f>>,
    ) -> Result<Option<Value>, Exhausted> {
        for frame in frames {
            self.budget.spend(1 + frame.names.len() / 4)?;
            let mut fields = frame.names.iter().zip(frame.values);
            if let Some((_, expr)) = fields.rfind(|(it, _)| it.eq_ignore_ascii_case(name)) {
                return self.value(expr, Some(frame)).map(Some);
            }
        }
        Ok(None)
    }

    fn select(&mut self, base: &Expr, name: &str, frames: Frames) -> Evaluated {
        let frame = match base.scope() {
            Some(Scope::Target) => return self.of_target(name),
            Some(Scope::Own) => frames,
            Some(Scope::Parent) => outwards(frames).nth(1),
            Some(Scope::Root) => outwards(frames).last(),
            None => return Ok(field(self.value(base, frames)?, name)),
        };
        Ok(self.look_up(name, frame)?.unwrap_or(Value::Undefined))
    }

    fn index(&mut self, [base, index]: &[Expr; 2], frames: Frames) -> Evaluated {
        let index = self.value(index, frames)?;
        if let Value::Text(name) = &index {
            return self.select(base, name, frames);
        }
        let base = self.value(base, frames)?;
        let item = match (&base, &index) {
            (Value::List(items), &Value::Int(at)) => {
                usize::try_from(at).ok().and_then(|at| items.get(at)).cloned()
            }
            _ => Value::propagate([&base, &index]),
        };
        Ok(item.unwrap_or(Value::Error))
    }
}

/// A record's field, or the list of that field of each item.
fn field(base: Value, name: &str) -> Value {
    match base {
        Value::Record(fields) => {
            let found = fields.into_iter().rfind(|(it, _)| it.eq_ignore_ascii_case(name));
            found.map_or(Value::Undefined, |(_, value)| value)
        }
        Value::List(items) => Value::List(items.into_iter().map(|it| field(it, name)).collect()),
        Value::Undefined => Value::Undefined,
        _ => Value::Error,
    }
}
