//! The part of `check` that shows what would travel with a job, and how large it is.

use std::cmp::Reverse;

use serde_json::{Value, json};
use smartgrid_staging::{Amount, Summary};

use crate::aligned;

/// The most lines on what travels, and on what does not.
const SHOWN: usize = 20;

fn in_words(Amount { files, size }: Amount) -> [String; 2] {
    [size.rounded().to_string(), format!("{files} file{}", if files == 1 { "" } else { "s" })]
}

fn with_more(mut rows: Vec<[String; 3]>) -> String {
    let more = rows.len().saturating_sub(SHOWN);
    rows.truncate(SHOWN);
    rows.extend((more > 0).then(|| [format!("and {more} more"), String::new(), String::new()]));
    format!("  {}", aligned(rows).trim_end().replace('\n', "\n  "))
}

/// The largest first. It is empty if the job has no files.
pub(super) fn text(summary: &Summary) -> String {
    let software = (summary.software.files > 0).then_some(("(software)", summary.software));
    let mut sent =
        Vec::from_iter(summary.by_name.iter().map(|(name, it)| (&**name, *it)).chain(software));
    sent.sort_by_key(|(_, amount)| Reverse(amount.size));
    let row = |(name, amount): (&str, Amount)| {
        let [size, files] = in_words(amount);
        [name.to_owned(), size, if name.ends_with(['/', ')']) { files } else { String::new() }]
    };
    let mut left_out = Vec::from_iter(&summary.left_out);
    left_out.sort_by_key(|(path, why)| (Reverse(**why), path.places().count()));
    let left_out =
        left_out.iter().map(|(path, why)| [path.to_string(), why.reason().into(), String::new()]);

    let ([size, files], mut text) = (in_words(summary.total), String::new());
    if !sent.is_empty() {
        text += &format!(
            "\nwhat travels: {files}, {size}\n{}\n",
            with_more(sent.into_iter().map(row).collect())
        );
    }
    if !summary.left_out.is_empty() {
        text += &format!("\nleft out:\n{}\n", with_more(left_out.collect()));
    }
    text.trim_end().into()
}

pub(super) fn json(summary: &Summary) -> Value {
    let named = |(name, it): (&String, &Amount)| json!({ "name": name, "files": it.files, "bytes": it.size.0 });
    let left_out =
        summary.left_out.iter().map(|(path, why)| json!({ "path": path, "reason": why.reason() }));
    json!({
        "files": summary.total.files,
        "bytes": summary.total.size.0,
        "sent": Vec::from_iter(summary.by_name.iter().map(named)),
        "left_out": Vec::from_iter(left_out),
    })
}
