//! Job files, read through the crate's public interface.

mod agreement;
mod any_file;
mod convert;
mod flows;
mod glue;
mod jdl;
mod jsdl;
mod samples;
mod sbatch;
mod settings;
mod tables;
mod tes;
mod toml_job;
mod xpdl;

use smartgrid_formats::{Diagnostic, Draft, Files};
use smartgrid_proto::Action;

const FULL_TOML: &str = include_str!("fixtures/full.toml");
const FULL_JSDL: &str = include_str!("fixtures/full.jsdl");

/// The files that lie beside every job file here.
struct Beside;

impl Files for Beside {
    fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        match path {
            "lines.txt" => Ok("one\ntwo words\n".into()),
            "table.csv" => Ok("a,b\n1,x\n2,y\n".into()),
            "ragged.csv" => Ok("a,b\n1,x\n2\n".into()),
            _ => Err("no such file".into()),
        }
    }

    fn glob(&self, pattern: &str) -> Result<Vec<String>, String> {
        let found = pattern
            .strip_suffix("*.txt")
            .map(|it| ["a.txt", "b.txt"].map(|name| [it, name].concat()));
        Ok(found.into_iter().flatten().collect())
    }
}

fn read_job(file: &[u8]) -> Result<Draft, Diagnostic> {
    smartgrid_formats::read_job(file, &Beside, None)
}

/// The action of a job's first step.
fn action(draft: &Draft) -> Action {
    draft.job.steps[0].action().unwrap().clone()
}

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
    draft.sent[0]
        .inputs
        .iter()
        .map(|input| format!("{} -> {}", input.source.display(), input.target))
        .collect()
}

fn command(draft: &Draft) -> Vec<&str> {
    draft.job.steps[0].action().unwrap().words().map(String::as_str).collect()
}
