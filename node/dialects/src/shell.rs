//! How a dialect has a program run, and the first reading of what comes back.

use crate::error::excerpt;
use crate::{BatchId, NotSubmitted, QueryError, Result};

/// Runs the batch system's programs.
pub trait Shell {
    /// Runs one to its end or to a time-out, directly and not through a command interpreter.
    ///
    /// Its environment should have `LC_ALL=C`, and none of the variables that filter a query,
    /// such as `SQUEUE_PARTITION`.
    fn run(&mut self, call: Invocation) -> Reply;
}

/// A program to run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Invocation {
    /// One of the system's [`programs`](crate::System::programs).
    pub program: &'static str,
    /// Its arguments.
    pub arguments: Vec<String>,
    /// All of its standard input.
    pub stdin: String,
}

/// The result of an [`Invocation`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reply {
    /// The exit status; `None` if it timed out, was killed or could not be run.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error, or why it could not be run.
    pub stderr: String,
}

impl Invocation {
    pub(crate) fn new(program: &'static str, arguments: &[&str]) -> Self {
        Self { program, arguments: Vec::new(), stdin: String::new() }
            .with(arguments.iter().copied())
    }

    pub(crate) fn with(mut self, arguments: impl IntoIterator<Item: Into<String>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Adds a flag and its value, if there is a value.
    pub(crate) fn option(self, flag: &str, value: Option<String>) -> Self {
        self.with(value.into_iter().flat_map(|value| [flag.to_owned(), value]))
    }

    pub(crate) fn reading(self, stdin: String) -> Self {
        Self { stdin, ..self }
    }

    /// What it prints, if it succeeds.
    pub(crate) fn output(self, shell: &mut dyn Shell) -> Result<String> {
        self.output_despite(shell, &[])
    }

    /// The same, but it may fail if each line of its complaint has one of the `harmless` phrases.
    pub(crate) fn output_despite(self, shell: &mut dyn Shell, harmless: &[&str]) -> Result<String> {
        let program = self.program;
        let reply = shell.run(self);
        let complaint = reply.complaint();
        let mut lines = complaint.lines().filter(|line| !line.trim().is_empty());
        let excused = !complaint.is_empty() && lines.all(|line| mentions(line, harmless));
        match reply.code {
            Some(code) if code == 0 || excused => Ok(reply.stdout),
            _ => Err(QueryError::Failed { program, said: reply.said() }),
        }
    }

    /// Runs a cancellation with these ids as its last arguments, unless there are none.
    pub(crate) fn cancel(
        self,
        shell: &mut dyn Shell,
        ids: Vec<String>,
        harmless: &[&str],
    ) -> Result<()> {
        if ids.is_empty() {
            Ok(())
        } else {
            self.with(ids).output_despite(shell, harmless).map(drop)
        }
    }

    /// Runs a submission. `id` recognises the line that gives the id, among a site's banners. A
    /// failure is a refusal only if a reason is given, with none of the phrases in `no_contact`.
    pub(crate) fn submit(
        self,
        shell: &mut dyn Shell,
        id: impl Fn(&str) -> Option<BatchId>,
        no_contact: &[&str],
    ) -> Result<BatchId, NotSubmitted> {
        let reply = shell.run(self);
        let complaint = reply.complaint();
        match (reply.code, reply.stdout.lines().rev().find_map(|line| id(line.trim()))) {
            (Some(0), Some(id)) => Ok(id),
            (Some(code), None)
                if code != 0 && !complaint.is_empty() && !mentions(complaint, no_contact) =>
            {
                Err(NotSubmitted::Refused(reply.said()))
            }
            _ => Err(NotSubmitted::Unknown(reply.said())),
        }
    }
}

impl Reply {
    fn complaint(&self) -> &str {
        if self.stderr.trim().is_empty() { self.stdout.trim() } else { self.stderr.trim() }
    }

    fn said(&self) -> String {
        match (self.complaint(), self.code) {
            ("", None) => "no answer".into(),
            ("", Some(code)) => format!("no message, and exit status {code}"),
            (complaint, _) => excerpt(complaint),
        }
    }
}

/// Whether `text` has one of the lower-case `phrases`, in any case.
pub(crate) fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_ascii_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// The lines that are not blank. Output that is cut short is refused, as more may be missing.
pub(crate) fn lines<'a>(program: &'static str, text: &'a str) -> Result<Vec<&'a str>> {
    match text.rsplit('\n').next().filter(|rest| !rest.trim().is_empty()) {
        Some(rest) => Err(QueryError::garbled(program, rest)),
        None => Ok(text.lines().map(str::trim).filter(|line| !line.is_empty()).collect()),
    }
}

/// The `N` fields of a line. Only the last may itself have the separator.
pub(crate) fn fields<const N: usize>(line: &str, separator: char) -> Option<[&str; N]> {
    line.splitn(N, separator).map(str::trim).collect::<Vec<_>>().try_into().ok()
}
