//! Expressions over data fields, compiled to awk.
//!
//! XPDL leaves the language open, so this reads what JavaScript, Python and SQL have in common.
//! Nothing of the source is copied but digits and letters: a text is spelt in escapes, and a
//! field's value is read from its file when the program runs.

use super::scope::{Field, Scope, Type};

/// This also bounds the depth of recursion, here and in awk.
const MAX_TOKENS: usize = 200;

/// The binary operators, from the loosest to the tightest.
const LEVELS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];
const COMPARISON: usize = 2;

/// Spellings, each before those that it begins with, and what they mean.
#[rustfmt::skip]
const SYMBOLS: [(&str, &str); 20] = [
    ("===", "=="), ("!==", "!="), ("==", "=="), ("!=", "!="), ("<>", "!="), ("<=", "<="),
    (">=", ">="), ("&&", "&&"), ("||", "||"), ("=", "=="), ("<", "<"), (">", ">"), ("!", "!"),
    ("+", "+"), ("-", "-"), ("*", "*"), ("/", "/"), ("%", "%"), ("(", "("), (")", ")"),
];

/// An awk expression without single quotes, which may call the functions of `runtime.awk`.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Awk {
    code: String,
    kind: Type,
}

impl Awk {
    pub(super) fn literal(text: &str) -> Self {
        let spell = |byte: u8| match byte {
            b' ' | b'.' | b'-' | b'_' => char::from(byte).to_string(),
            _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
            _ => format!("\\{byte:03o}"),
        };
        let spelt = String::from_iter(text.bytes().map(spell));
        Self { code: format!("\"{spelt}\""), kind: Type::Text }
    }

    /// The code that gives its value as this kind.
    pub(super) fn to(&self, kind: Type) -> String {
        let code = &self.code;
        match (self.kind, kind) {
            (Type::Text, Type::Number) => format!("number({code})"),
            (Type::Text, Type::Truth) => format!("truth({code})"),
            (Type::Number, Type::Text) => format!("digits({code})"),
            (Type::Number, Type::Truth) => format!("({code} != 0)"),
            (Type::Truth, Type::Text) => format!("({code} ? \"true\" : \"false\")"),
            _ => code.clone(),
        }
    }

    pub(super) fn into_kind(self, kind: Type) -> Self {
        Self { code: self.to(kind), kind }
    }

    fn combine(self, operator: &str, other: Self) -> Self {
        let either = |kind| self.kind == kind || other.kind == kind;
        let (operands, kind) = match operator {
            "||" | "&&" => (Type::Truth, Type::Truth),
            "+" if either(Type::Text) => (Type::Text, Type::Text),
            "+" | "-" | "*" | "/" | "%" => (Type::Number, Type::Number),
            _ if either(Type::Number) => (Type::Number, Type::Truth),
            _ if either(Type::Truth) => (Type::Truth, Type::Truth),
            _ => (Type::Text, Type::Truth),
        };
        let (left, right) = (self.to(operands), other.to(operands));
        let code = match operator {
            "+" if kind == Type::Text => format!("({left} {right})"),
            "/" | "%" => format!("({left} {operator} divisor({right}))"),
            _ => format!("({left} {operator} {right})"),
        };
        Self { code, kind }
    }
}

/// Compiles an expression, or says in words why it cannot be read.
pub(super) fn compile(source: &str, scope: &Scope) -> Result<Awk, String> {
    let mut tokens = Vec::new();
    let mut rest = source.trim();
    while !rest.is_empty() {
        if tokens.len() == MAX_TOKENS {
            return Err(format!("it is past the limit of {MAX_TOKENS} values and operators"));
        }
        let (token, after) = token(rest, scope)?;
        tokens.push(token);
        rest = after.trim_start();
    }
    tokens.reverse();
    let mut parser = Parser { tokens };
    let awk = parser.binary(0)?;
    match parser.tokens.pop() {
        None => Ok(awk),
        Some(Token::Symbol(symbol)) => Err(format!("`{symbol}` is out of place")),
        Some(Token::Value(_)) => Err("an operator is missing".into()),
    }
}

pub(super) fn value_of(field: &Field) -> Awk {
    let code = format!("field(\"{}\")", field.file);
    match field.kind {
        Type::Truth => Awk { code: format!("boolean({code})"), kind: Type::Truth },
        kind => Awk { code, kind: Type::Text }.into_kind(kind),
    }
}

enum Token {
    Symbol(&'static str),
    Value(Awk),
}

/// The token that `text` begins with, and what follows it.
fn token<'a>(text: &'a str, scope: &Scope) -> Result<(Token, &'a str), String> {
    if let Some((spelling, symbol)) = SYMBOLS.iter().find(|(it, _)| text.starts_with(it)) {
        return Ok((Token::Symbol(symbol), &text[spelling.len()..]));
    } else if text.starts_with(['"', '\'']) {
        return quoted(text).map(|(text, rest)| (Token::Value(Awk::literal(&text)), rest));
    }
    let is_number = text.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    let is_in_word = |&(at, c): &(usize, char)| {
        let signs_exponent = is_number && "+-".contains(c) && text[..at].ends_with(['e', 'E']);
        c.is_alphanumeric() || "_.".contains(c) || signs_exponent
    };
    let end = text.char_indices().find(|it| !is_in_word(it)).map_or(text.len(), |(at, _)| at);
    let (word, rest) = text.split_at(end);
    let value = |code: String, kind| Token::Value(Awk { code, kind });
    let token = match word.to_ascii_lowercase().as_str() {
        "" => return Err(format!("`{}` is no operator", String::from_iter(text.chars().next()))),
        "and" => Token::Symbol("&&"),
        "or" => Token::Symbol("||"),
        "not" => Token::Symbol("not"),
        "true" => value("1".into(), Type::Truth),
        "false" => value("0".into(), Type::Truth),
        _ if is_number => {
            let number = word.parse::<f64>().ok().filter(|number| number.is_finite());
            let number = number.ok_or_else(|| format!("`{word}` is no number"))?;
            value(format!("{number:?}"), Type::Number)
        }
        _ if rest.trim_start().starts_with('(') => return Err(format!("it calls `{word}`")),
        _ => {
            let field = scope.find(word).ok_or_else(|| format!("`{word}` is no data field"))?;
            Token::Value(value_of(field))
        }
    };
    Ok((token, rest))
}

/// The text in the quotes that `source` begins with, and what follows them.
pub(super) fn quoted(source: &str) -> Result<(String, &str), String> {
    let (mut chars, mut text) = (source.chars(), String::new());
    let quote = chars.next();
    loop {
        text.push(match chars.next() {
            None => return Err("a quote is never closed".into()),
            closing if closing == quote => return Ok((text, chars.as_str())),
            Some('\\') => match chars.next() {
                Some('n') => '\n',
                Some('t') => '\t',
                Some(c @ ('\\' | '"' | '\'')) => c,
                _ => return Err("a backslash goes only before n, t, a quote or itself".into()),
            },
            Some(c) => c,
        });
    }
}

struct Parser {
    /// The next is the last.
    tokens: Vec<Token>,
}

impl Parser {
    fn take(&mut self, symbols: &[&'static str]) -> Option<&'static str> {
        let &Token::Symbol(symbol) = self.tokens.last()? else { return None };
        self.tokens.pop_if(|_| symbols.contains(&symbol)).map(|_| symbol)
    }

    fn binary(&mut self, level: usize) -> Result<Awk, String> {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        // As in their languages, `not` takes a whole comparison and `!` one value.
        if level == COMPARISON && self.take(&["not"]).is_some() {
            return self.binary(level).map(negation);
        }
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = self.take(operators) {
            left = left.combine(operator, self.binary(level + 1)?);
            // Languages disagree on `a < b < c`.
            if level == COMPARISON {
                break;
            }
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Awk, String> {
        match self.tokens.pop().ok_or("it ends too soon")? {
            Token::Value(value) => Ok(value),
            Token::Symbol("!") => self.unary().map(negation),
            Token::Symbol("-") => {
                let code = format!("(0 - {})", self.unary()?.to(Type::Number));
                Ok(Awk { code, kind: Type::Number })
            }
            Token::Symbol("(") => {
                let inner = self.binary(0)?;
                self.take(&[")"]).map(|_| inner).ok_or_else(|| "a `)` is missing".into())
            }
            Token::Symbol(symbol) => Err(format!("`{symbol}` is out of place")),
        }
    }
}

fn negation(value: Awk) -> Awk {
    Awk { code: format!("(!{})", value.to(Type::Truth)), kind: Type::Truth }
}
