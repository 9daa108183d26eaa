//! From text to tokens.

use crate::{Binary, Problem, Unary, Value};

/// The signs that are no operators.
const PUNCTUATION: [&str; 12] = ["?", ":", ".", ",", ";", "=", "(", ")", "[", "]", "{", "}"];

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Token {
    Literal(Value),
    Name(String),
    Sign(&'static str),
    /// The end of the text, or a character that begins no token.
    End,
}

/// What follows any white space and comments: `//` and `#` to the end of the line, and `/* */`.
pub fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        text = if text.starts_with("//") || text.starts_with('#') {
            text.split_once('\n').map_or("", |(_, rest)| rest)
        } else if let Some((_, rest)) = text.strip_prefix("/*").and_then(|it| it.split_once("*/")) {
            rest
        } else {
            return text;
        };
    }
}

/// The token with which a text begins, and its length.
pub(crate) fn read(text: &str) -> Result<(Token, usize), Problem> {
    match text.as_bytes() {
        [b'/', b'*', ..] => Err(Problem::Unclosed("comment")),
        [b'"', ..] => quoted(text, '"').map(|(it, end)| (Token::Literal(Value::Text(it)), end)),
        [b'\'', ..] => quoted(text, '\'').map(|(name, end)| (Token::Name(name), end)),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(text),
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
            let end = text.find(|c| !is_in_name(c)).unwrap_or(text.len());
            Ok((word(&text[..end]), end))
        }
        _ => {
            let operators = Binary::all().map(|it| it.1).chain(Unary::SIGNS.map(|it| it.0));
            let signs = operators.chain(PUNCTUATION).filter(|sign| text.starts_with(sign));
            let sign = signs.max_by_key(|sign| sign.len());
            Ok(sign.map_or((Token::End, 0), |sign| (Token::Sign(sign), sign.len())))
        }
    }
}

/// Whether a name can be written without quotes.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(is_in_name)
        && matches!(word(name), Token::Name(_))
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn word(word: &str) -> Token {
    match word.to_ascii_lowercase().as_str() {
        "true" => Token::Literal(Value::Bool(true)),
        "false" => Token::Literal(Value::Bool(false)),
        "undefined" => Token::Literal(Value::Undefined),
        "error" => Token::Literal(Value::Error),
        "is" => Token::Sign("=?="),
        "isnt" => Token::Sign("=!="),
        _ => Token::Name(word.to_owned()),
    }
}

fn number(text: &str) -> Result<(Token, usize), Problem> {
    let hexadecimal = text.starts_with("0x") || text.starts_with("0X");
    let continues = |(at, c): (usize, char)| {
        let signs_exponent = "+-".contains(c) && !hexadecimal && text[..at].ends_with(['e', 'E']);
        is_in_name(c) || c == '.' || signs_exponent
    };
    let end = text.char_indices().take_while(|&it| continues(it)).count();
    let written = &text[..end];
    let value = if hexadecimal {
        i64::from_str_radix(&written[2..], 16).ok().map(Value::Int)
    } else if written.contains(['.', 'e', 'E']) {
        written.parse().ok().filter(|real: &f64| real.is_finite()).map(Value::Real)
    } else {
        let radix = if written.starts_with('0') { 8 } else { 10 };
        i64::from_str_radix(written, radix).ok().map(Value::Int)
    };
    Ok((Token::Literal(value.ok_or(Problem::Number)?), end))
}

/// An unknown escape keeps its backslash, because people write `"\.ch$"` for a pattern.
fn quoted(text: &str, quote: char) -> Result<(String, usize), Problem> {
    let (mut content, mut chars) = (String::new(), text[1..].chars());
    loop {
        match chars.next() {
            None | Some('\n') => return Err(Problem::Unclosed("quote")),
            Some(c) if c == quote => return Ok((content, text.len() - chars.as_str().len())),
            Some('\\') => {
                let (c, length) = escape(chars.as_str()).unwrap_or(('\\', 0));
                content.push(c);
                chars = chars.as_str()[length..].chars();
            }
            Some(c) => content.push(c),
        }
    }
}

/// The character that the text after a backslash stands for, and that text's length.
fn escape(text: &str) -> Option<(char, usize)> {
    let c = match text.chars().next()? {
        'n' => '\n',
        't' => '\t',
        'r' => '\r',
        'b' => '\x08',
        'f' => '\x0c',
        c @ ('\\' | '"' | '\'') => c,
        _ => {
            let digits = text.bytes().take(3).take_while(|it| (b'0'..=b'7').contains(it)).count();
            return Some((u8::from_str_radix(&text[..digits], 8).ok()?.into(), digits));
        }
    };
    Some((c, 1))
}
