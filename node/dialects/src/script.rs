//! The shell script that every system runs.
//!
//! The script finds its own directory and log, because each system reads a different set of
//! characters in a path as patterns or separators, and a shell can quote them all.

use shlex::Quoter;

use crate::{Options, Request};

/// The script's exit status if it cannot enter its directory or write its log.
pub(crate) const NO_DIRECTORY: i64 = 97;

/// The whole script, with the operator's directives each behind `prefix`, and then the lines `first`.
pub(crate) fn script(prefix: &str, first: &str, options: &Options, request: &Request) -> String {
    let directives: String =
        options.directives.iter().map(|it| format!("{prefix} {}\n", it.trim())).collect();
    format!("#!/bin/sh\n{directives}{first}{}\n", body(options, request))
}

/// The commands of the script, on one line.
pub(crate) fn body(options: &Options, request: &Request) -> String {
    let enter = format!("cd {}", quoted(&request.directory));
    let command: Vec<String> = request.command.iter().map(|word| quoted(word)).collect();
    let mut run = format!("exec {}", command.join(" "));
    if !options.prologue.trim().is_empty() {
        // `module` is a function that the login profile defines. The profile and the prologue
        // may both change directory.
        let prologue = Vec::from_iter(options.prologue.split('\n').map(quoted)).join(r"$'\n'");
        let inner = format!("set -e; eval {prologue}; {enter}; {run}");
        run = format!("exec /bin/bash -l -c {}", quoted(&inner));
    }
    format!("{enter} && true >>log || exit {NO_DIRECTORY}; exec >>log 2>&1; {run}")
}

fn quoted(word: &str) -> String {
    Quoter::new().allow_nul(true).quote(word).expect("only a NUL can be refused").into()
}
