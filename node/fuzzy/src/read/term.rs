//! What follows `TERM name :=`.

use super::cursor::{Cursor, resolve};
use super::lexer::Token;
use super::named_shape::NAMED_SHAPES;
use crate::output::Crisp;
use crate::shape::Shape;
use crate::{Result, limits};

/// The forms that take any number of numbers, or make no shape.
const LISTS: [&str; 4] = ["Constant", "Linear", "Discrete", "SINGLETONS"];

pub(super) enum Term {
    Crisp(Crisp),
    Fuzzy(Shape),
}

pub(super) fn term(cursor: &mut Cursor) -> Result<Term> {
    if cursor.peek().is("(") {
        line(cursor.peek(), points(cursor)?)
    } else if cursor.accept("Constant") || cursor.at_number() {
        Ok(Term::Crisp(Crisp { factors: Vec::new(), constant: cursor.finite()? }))
    } else if cursor.accept("Linear") {
        let mut factors = numbers(cursor, Cursor::finite)?;
        let constant = factors.pop().ok_or_else(|| cursor.expected("a number"))?;
        Ok(Term::Crisp(Crisp { factors, constant }))
    } else if cursor.accept("Discrete") {
        line(cursor.last(), points(cursor)?)
    } else if cursor.accept("SINGLETONS") {
        Ok(Term::Fuzzy(Shape::Singletons(points(cursor)?)))
    } else {
        named(cursor).map(Term::Fuzzy)
    }
}

fn named(cursor: &mut Cursor) -> Result<Shape> {
    let name = cursor.word("points, a number or the name of a shape")?;
    if name.is("Cosine") {
        return Err(name.invalid("means different things in the two dialects; use PiShape"));
    }
    let known = NAMED_SHAPES.iter().map(|shape| shape.name).chain(LISTS);
    let shape = &NAMED_SHAPES[resolve(name, "shape", &Vec::from_iter(known))?];
    let wrong = format!("{} takes these numbers: {}", shape.name, shape.parameters);
    shape.build(&numbers(cursor, Cursor::number)?).ok_or_else(|| name.error(wrong))
}

fn line(start: Token, points: Vec<(f64, f64)>) -> Result<Term> {
    if !points.is_sorted_by_key(|&(x, _)| x) {
        return Err(start.invalid("begins points that are not in ascending order"));
    }
    Ok(Term::Fuzzy(Shape::Points(points)))
}

/// At least one `(x, degree)` or `x degree`.
fn points(cursor: &mut Cursor) -> Result<Vec<(f64, f64)>> {
    let mut points = Vec::new();
    while points.is_empty() || cursor.accept(",") || cursor.peek().is("(") || cursor.at_number() {
        cursor.peek().within(points.len() + 1, limits::POINTS, "points of a term")?;
        if cursor.accept("(") {
            let x = cursor.finite()?;
            cursor.expect(",")?;
            points.push((x, cursor.degree()?));
            cursor.expect(")")?;
        } else {
            points.push((cursor.finite()?, cursor.degree()?));
        }
    }
    Ok(points)
}

/// `a b c` or `(a, b, c)`. Outside brackets a comma may be a decimal comma, and is refused.
fn numbers<'a>(
    cursor: &mut Cursor<'a>,
    number: fn(&mut Cursor<'a>) -> Result<f64>,
) -> Result<Vec<f64>> {
    let mut numbers = Vec::new();
    if cursor.accept("(") {
        while numbers.is_empty() || cursor.accept(",") {
            numbers.push(number(cursor)?);
        }
        cursor.expect(")")?;
    } else {
        while cursor.at_number() {
            numbers.push(number(cursor)?);
        }
    }
    Ok(numbers)
}
