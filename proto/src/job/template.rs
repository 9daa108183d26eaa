//! `{{name}}` is a placeholder, `{{{{name}}}}` is the text `{{name}}`, and other braces are text.

/// Whether a word can name a value.
pub fn is_name(word: &str) -> bool {
    word.starts_with(|c: char| !c.is_ascii_digit()) && word.chars().all(is_in_name)
}

/// The template with its placeholders filled, or the first name that has no value.
pub fn fill<'a, 'v>(
    template: &'a str,
    value_of: impl Fn(&str) -> Option<&'v str>,
) -> Result<String, &'a str> {
    let mut filled = String::with_capacity(template.len());
    for piece in pieces(template) {
        filled.push_str(match piece {
            Piece::Text(text) => text,
            Piece::Placeholder(name) => value_of(name).ok_or(name)?,
        });
    }
    Ok(filled)
}

/// The text that a template stands for, if it has no placeholder.
pub fn literal(template: &str) -> Option<String> {
    fill(template, |_| None).ok()
}

/// The names of a template's placeholders.
pub fn names(template: &str) -> impl Iterator<Item = &str> {
    pieces(template).filter_map(|piece| match piece {
        Piece::Text(_) => None,
        Piece::Placeholder(name) => Some(name),
    })
}

/// The template that stands for this very text.
pub fn escape(text: &str) -> String {
    let (mut template, mut rest) = (String::new(), text);
    while let Some(start) = rest.find("{{") {
        template.push_str(&rest[..start]);
        rest = &rest[start..];
        let length = enclosed("{{", rest, "}}").map(|name| name.len() + 4);
        match length {
            Some(length) => template.extend(["{{", &rest[..length], "}}"]),
            None => template.push('{'),
        }
        rest = &rest[length.unwrap_or(1)..];
    }
    template + rest
}

/// A part of a template.
pub enum Piece<'a> {
    /// Text that stands for itself.
    Text(&'a str),
    /// The name of a value.
    Placeholder(&'a str),
}

/// A template's parts, in order.
pub fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let (piece, length) = if let Some(name) = enclosed("{{{{", rest, "}}}}") {
            (Piece::Text(&rest[2..name.len() + 6]), name.len() + 8)
        } else if let Some(name) = enclosed("{{", rest, "}}") {
            (Piece::Placeholder(name), name.len() + 4)
        } else {
            let first = rest.chars().next()?.len_utf8();
            let length = rest[first..].find("{{").map_or(rest.len(), |next| first + next);
            (Piece::Text(&rest[..length]), length)
        };
        rest = &rest[length..];
        Some(piece)
    })
}

pub(super) fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The enclosed name with which `text` begins.
fn enclosed<'a>(open: &str, text: &'a str, close: &str) -> Option<&'a str> {
    let inner = text.strip_prefix(open)?;
    let (name, rest) = inner.split_at(inner.find(|c: char| !is_in_name(c))?);
    (is_name(name) && rest.starts_with(close)).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unfilled(template: &str) -> Result<String, &str> {
        fill(template, |_| None)
    }

    #[test]
    fn only_a_name_in_double_braces_is_a_placeholder() {
        assert_eq!(unfilled("out-{{book_2}}.txt"), Err("book_2"));
        assert_eq!(unfilled("{{{book}}}"), Err("book"));
        for text in ["{{.State}}", "{{print $1}}", "{{ a }}", "{{}}", "{{1}}", "{a}", "{{a}", "{{"]
        {
            assert_eq!(unfilled(text).as_deref(), Ok(text));
        }
        assert_eq!(unfilled("{{if .A}}é{{{{end}}}}!").as_deref(), Ok("{{if .A}}é{{end}}!"));
    }

    #[test]
    fn a_value_is_never_read_as_a_template() {
        assert_eq!(fill("é{{a}}-{{a}}", |_| Some("{{a}}")).as_deref(), Ok("é{{a}}-{{a}}"));
    }

    #[test]
    fn any_text_survives_being_escaped() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let piece = |_| random.choice(["{", "{{", "}", "}}", "a", "é"]).unwrap();
            let text: String = (0..10).map(piece).collect();
            assert_eq!(unfilled(&escape(&text)), Ok(text));
        }
    }
}
