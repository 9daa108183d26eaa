//! From a tree to one line of text, with no more brackets than it takes to be read back.

use std::fmt::{self, Display, Formatter, Write};

use crate::token::is_plain_name;
use crate::{Binary, Expr, Unary, Value};

/// How tightly each form binds. The binary operators lie between the first two.
const CONDITIONAL: usize = 0;
const PREFIX: usize = Binary::LEVELS.len() + 1;
const SUFFIX: usize = PREFIX + 1;

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Literal(value) => value.fmt(f),
            Self::Name(name) => Name(name).fmt(f),
            // The dot of `1.a` would be the number's.
            Self::Select(base, name) if matches!(**base, Self::Literal(_)) => {
                write!(f, "({base}).{}", Name(name))
            }
            Self::Select(base, name) => write!(f, "{}.{}", Operand(base, SUFFIX), Name(name)),
            Self::Index(parts) => write!(f, "{}[{}]", Operand(&parts[0], SUFFIX), parts[1]),
            Self::Unary(operator, operand) => {
                let sign = Unary::SIGNS.iter().find(|(_, it)| it == operator).map_or("", |it| it.0);
                write!(f, "{sign}{}", Operand(operand, PREFIX))
            }
            Self::Binary(operator, parts) => {
                let (binding, sign) = spelling(*operator);
                let (left, right) = (Operand(&parts[0], binding), Operand(&parts[1], binding + 1));
                write!(f, "{left} {sign} {right}")
            }
            Self::Conditional(parts) => {
                write!(f, "{} ? {} : {}", Operand(&parts[0], CONDITIONAL + 1), parts[1], parts[2])
            }
            Self::Call(name, arguments) => {
                Name(name).fmt(f)?;
                series(f, ["(", ", ", ")"], arguments)
            }
            Self::List(items) => series(f, LIST, items),
            Self::Record(names, values) => series(f, RECORD, names.iter().zip(values).map(field)),
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Undefined => f.write_str("undefined"),
            Self::Error => f.write_str("error"),
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::Int(whole) => write!(f, "{whole}"),
            Self::Real(real) => write!(f, "{real:?}"),
            Self::Text(text) => quote(f, text, '"'),
            Self::List(items) => series(f, LIST, items),
            Self::Record(fields) => series(f, RECORD, fields.iter().map(|(a, b)| field((a, b)))),
        }
    }
}

fn spelling(operator: Binary) -> (usize, &'static str) {
    let found = Binary::all().find(|&(_, _, it)| it == operator);
    found.map_or((CONDITIONAL, ""), |(level, sign, _)| (level + 1, sign))
}

/// An expression in a place for one that binds at least as tightly as the given level.
struct Operand<'a>(&'a Expr, usize);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let binding = match self.0 {
            Expr::Conditional(_) => CONDITIONAL,
            Expr::Binary(operator, _) => spelling(*operator).0,
            Expr::Unary(..) => PREFIX,
            _ => SUFFIX,
        };
        if binding < self.1 { write!(f, "({})", self.0) } else { self.0.fmt(f) }
    }
}

struct Name<'a>(&'a str);

impl Display for Name<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if is_plain_name(self.0) { f.write_str(self.0) } else { quote(f, self.0, '\'') }
    }
}

const LIST: [&str; 3] = ["{", ", ", "}"];
const RECORD: [&str; 3] = ["[", "; ", "]"];

fn field((name, value): (&String, impl Display)) -> String {
    format!("{} = {value}", Name(name))
}

fn series(
    f: &mut Formatter<'_>,
    [open, between, close]: [&str; 3],
    items: impl IntoIterator<Item = impl Display>,
) -> fmt::Result {
    f.write_str(open)?;
    for (position, item) in items.into_iter().enumerate() {
        write!(f, "{}{item}", if position > 0 { between } else { "" })?;
    }
    f.write_str(close)
}

fn quote(f: &mut Formatter<'_>, text: &str, quote: char) -> fmt::Result {
    f.write_char(quote)?;
    for c in text.chars() {
        match c {
            '\n' => f.write_str("\\n"),
            _ if c == quote || c == '\\' => write!(f, "\\{c}"),
            _ if c.is_control() => write!(f, "\\{:03o}", u32::from(c)),
            _ => f.write_char(c),
        }?;
    }
    f.write_char(quote)
}
