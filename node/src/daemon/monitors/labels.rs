//! From a monitor's JSON to labels.

use std::collections::BTreeMap;

use serde_json::Value;

/// The most bytes in a label's name, and in its value.
const MAX_NAME: usize = 128;
const MAX_VALUE: usize = 256;

type Labels = BTreeMap<String, String>;

pub(super) fn read(output: &[u8]) -> Result<Labels, String> {
    let text = smartgrid_formats::decode(output).map_err(|it| it.one_line("its output"))?;
    if text.trim().is_empty() {
        return Err("it prints nothing; `{}` stands for no labels".into());
    }
    let value =
        serde_json::from_str(&text).map_err(|it| format!("its output is not JSON: {it}"))?;
    let Value::Object(object) = value else { return Err("its output is no JSON object".into()) };
    let mut labels = Labels::new();
    object.into_iter().try_for_each(|(name, value)| flatten(&mut labels, name, value))?;
    Ok(labels)
}

/// Names are joined by `_`, so that an expression can spell them.
fn flatten(labels: &mut Labels, name: String, value: Value) -> Result<(), String> {
    let is_plain = |it: char| !(it.is_control() || it.is_whitespace() || it == '=');
    if name.is_empty() || name.len() > MAX_NAME || !name.chars().all(is_plain) {
        let name = String::from_iter(name.chars().take(40));
        return Err(format!("{name:?} is no label: 1 to {MAX_NAME} bytes, without spaces or `=`"));
    }
    let mut within = |part: String, value| flatten(labels, format!("{name}_{part}"), value);
    let text = match value {
        Value::Null => return Ok(()),
        Value::Object(object) => return object.into_iter().try_for_each(|(it, to)| within(it, to)),
        Value::Array(items) => {
            return items.into_iter().try_for_each(|item| match item {
                Value::String(word) => within(word, true.into()),
                Value::Number(number) => within(number.to_string(), true.into()),
                _ => Err(format!("the list `{name}` holds more than texts and numbers")),
            });
        }
        Value::String(text) => text,
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    };
    if text.len() > MAX_VALUE || text.contains(char::is_control) {
        return Err(format!("`{name}` is not one line of at most {MAX_VALUE} bytes"));
    }
    match labels.insert(name.clone(), text.clone()) {
        Some(other) if other != text => Err(format!("`{name}` gets two values")),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(output: &str) -> Result<String, String> {
        let labels = read(output.as_bytes())?;
        Ok(Vec::from_iter(labels.iter().map(|(name, value)| format!("{name}={value}"))).join(" "))
    }

    #[test]
    fn objects_and_lists_become_flat_labels() {
        let output =
            r#"{"load": 0.5, "seats": {"a": 2, "b": null}, "module": ["gcc/12"], "s": "x y"}"#;
        assert_eq!(words(output).unwrap(), "load=0.5 module_gcc/12=true s=x y seats_a=2");
    }

    #[test]
    fn what_is_no_set_of_labels_is_refused_with_the_reason() {
        for (output, reason) in [
            ("", "prints nothing"),
            ("load=1", "not JSON"),
            ("[1]", "no JSON object"),
            (r#"{"a b": 1}"#, "is no label"),
            (r#"{"a": [{}]}"#, "more than texts and numbers"),
            (r#"{"a": "\u001b[2J"}"#, "not one line"),
            (r#"{"a": {"b": 1}, "a_b": 2}"#, "two values"),
            (&"{\"a\":".repeat(5000), "recursion limit"),
        ] {
            let refusal = words(output).unwrap_err();
            assert!(refusal.contains(reason), "{output:.20}: {refusal}");
        }
    }
}
