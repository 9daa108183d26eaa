//! Job files, read through the crate's public interface.

mod any_file;
mod jsdl;
mod samples;
mod settings;
mod toml_job;

use smartgrid_formats::{Diagnostic, Draft, read_job};

const FULL_TOML: &str = include_str!("fixtures/full.toml");
const FULL_JSDL: &str = include_str!("fixtures/full.jsdl");

#[track_caller]
fn accepted(file: impl AsRef<[u8]>) -> Draft {
    read_job(file.as_ref()).unwrap()
}

/// Asserts that the file is refused in words that include `expected`.
#[track_caller]
fn refused(file: impl AsRef<[u8]>, expected: &str) {
    let found = words(&[read_job(file.as_ref()).unwrap_err()]);
    assert!(found.contains(expected), "{found:?} lacks {expected:?}");
}

#[track_caller]
fn warned(draft: &Draft, expected: &str) {
    let found = words(&draft.warnings);
    assert!(found.contains(expected), "{found:?} lacks {expected:?}");
}

/// A line `job:1:2: message (hint)` for each.
fn words(diagnostics: &[Diagnostic]) -> String {
    let line = |one: &Diagnostic| {
        format!("{} ({})\n", one.one_line("job"), one.hint.as_deref().unwrap_or_default())
    };
    diagnostics.iter().map(line).collect()
}

fn inputs(draft: &Draft) -> Vec<String> {
    draft
        .inputs
        .iter()
        .map(|input| format!("{} -> {}", input.source.display(), input.target))
        .collect()
}

fn command(draft: &Draft) -> Vec<&str> {
    let step = &draft.job.step;
    [&step.executable].into_iter().chain(&step.arguments).map(String::as_str).collect()
}
