//! A task's file of metrics: one JSON object.

use std::collections::BTreeMap;

use serde_json::Value;
use smartgrid_proto::Size;

/// The largest such file that is read.
pub const MAX_METRICS: Size = Size(64 << 10);

/// The fields of the object, or what to say of the file after its name.
pub fn read_metrics(bytes: &[u8]) -> Result<BTreeMap<String, Value>, String> {
    let text = crate::decode(bytes).map_err(|why| format!("is no JSON object: {why}"))?;
    if text.trim().is_empty() {
        return Err("is empty, and no JSON object".into());
    }
    match serde_json::from_str(&with_non_numbers_quoted(&text)) {
        Ok(Value::Object(fields)) => Ok(fields.into_iter().collect()),
        Ok(_) => Err(r#"is JSON, but no object such as {"loss": 0.25}"#.into()),
        Err(why) => Err(format!("is no JSON object: {why}")),
    }
}

/// Python writes `NaN` and `Infinity` for a loss that has diverged, though JSON has neither.
fn with_non_numbers_quoted(mut rest: &str) -> String {
    let (mut text, mut is_in_string, mut is_escaped) = (String::new(), false, false);
    while let Some(next) = rest.chars().next() {
        let word = ["NaN", "Infinity", "-Infinity"].into_iter().find(|it| rest.starts_with(it));
        if let Some(word) = word.filter(|_| !is_in_string) {
            text.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        is_in_string ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        text.push(next);
        rest = &rest[next.len_utf8()..];
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_python_and_windows_write_is_read_and_text_stays_text() {
        let text = "\u{feff}{\"a\": NaN, \"b\": [-Infinity],\r\n \"c\": \"\\\" NaN \\\\\", \"d\": \"007\"}\r\n";
        let expected = json!({ "a": "NaN", "b": ["-Infinity"], "c": "\" NaN \\", "d": "007" });
        assert_eq!(json!(read_metrics(text.as_bytes()).unwrap()), expected);
    }

    #[test]
    fn all_else_is_refused_with_its_cause() {
        for (text, cause) in
            [("", "empty"), ("[1]", "no object"), ("{}\n{}", "line 2"), ("{'a': 1}", "column 2")]
        {
            assert!(read_metrics(text.as_bytes()).unwrap_err().contains(cause), "{text}");
        }
    }
}
