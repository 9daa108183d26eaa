//! `{{name}}` is a placeholder, `{{{{name}}}}` is the text `{{name}}`, and other braces are text.

/// What `text` stands for, or the name of its first placeholder: a job defines none.
pub(super) fn literal(text: &str) -> Result<String, &str> {
    let (mut literal, mut rest) = (String::new(), text);
    while let Some(start) = rest.find("{{") {
        literal.push_str(&rest[..start]);
        rest = &rest[start..];
        if let Some((name, after)) = name_between("{{{{", rest, "}}}}") {
            literal.extend(["{{", name, "}}"]);
            rest = after;
        } else if let Some((name, _)) = name_between("{{", rest, "}}") {
            return Err(name);
        } else {
            literal.push('{');
            rest = &rest[1..];
        }
    }
    Ok(literal + rest)
}

/// The enclosed name with which `text` begins, and what follows it.
fn name_between<'a>(open: &str, text: &'a str, close: &str) -> Option<(&'a str, &'a str)> {
    let inner = text.strip_prefix(open)?;
    let (name, rest) =
        inner.split_at(inner.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    name.starts_with(|c: char| !c.is_ascii_digit()).then_some((name, rest.strip_prefix(close)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_in_double_braces_is_a_placeholder() {
        assert_eq!(literal("out-{{book_2}}.txt"), Err("book_2"));
        assert_eq!(literal("{{{book}}}"), Err("book"));
        for text in ["{{.State}}", "{{print $1}}", "{{ a }}", "{{}}", "{{1}}", "{a}", "{{a}", "{{"]
        {
            assert_eq!(literal(text).as_deref(), Ok(text));
        }
    }

    #[test]
    fn doubled_braces_give_the_text_itself() {
        assert_eq!(literal("{{if .A}}é{{{{end}}}}!").as_deref(), Ok("{{if .A}}é{{end}}!"));
    }
}
