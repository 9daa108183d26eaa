//! Results go to standard output and to files; progress and errors to standard error.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use serde::Serialize;

/// Why an experiment gave no result, or a bad one.
#[derive(Debug)]
pub(crate) enum Failure {
    BadInput(String),
    /// The community did not do what the experiment waits for.
    Stuck(String),
    /// It did what it must never do.
    Broken(String),
}

impl Failure {
    pub(crate) fn file(verb: &str, path: &Path, cause: impl Display) -> Self {
        Self::BadInput(format!("cannot {verb} {}: {cause}", path.display()))
    }

    pub(crate) fn report(self) -> ExitCode {
        let (status, message) = match self {
            Self::Stuck(message) | Self::Broken(message) => (1, message),
            Self::BadInput(message) => (2, message),
        };
        writeln!(io::stderr(), "error: {message}").ok();
        ExitCode::from(status)
    }
}

pub(crate) fn print(summary: &(impl Display + Serialize), json: bool) -> Result<(), Failure> {
    let text = if json {
        serde_json::to_string(summary).expect("a summary is plain data")
    } else {
        summary.to_string()
    };
    match writeln!(io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::file("write", Path::new("the result"), error))
        }
        _ => Ok(()),
    }
}

/// A file that an experiment may have been asked to write. It is made before the experiment runs,
/// so that a wrong path does not cost the run.
pub(crate) struct Output<'a>(Option<(&'a Path, File)>);

impl<'a> Output<'a> {
    pub(crate) fn create(path: Option<&'a Path>) -> Result<Self, Failure> {
        let create = |path| match File::create(path) {
            Ok(file) => Ok((path, file)),
            Err(error) => Err(Failure::file("write", path, error)),
        };
        path.map(create).transpose().map(Self)
    }

    pub(crate) fn write(self, content: impl FnOnce() -> String) -> Result<(), Failure> {
        let Some((path, mut file)) = self.0 else { return Ok(()) };
        file.write_all(content().as_bytes()).map_err(|error| Failure::file("write", path, error))
    }
}

/// Says how far a long run has come. It is the only reader of the real clock, and no result
/// depends on it.
pub(crate) struct Progress {
    began: Instant,
    said: Instant,
}

impl Progress {
    const PAUSE: Duration = Duration::from_secs(5);

    pub(crate) fn new() -> Self {
        Self { began: Instant::now(), said: Instant::now() }
    }

    pub(crate) fn tick(&mut self, done: usize, of: usize, what: &str) {
        if self.said.elapsed() >= Self::PAUSE {
            self.said = Instant::now();
            let seconds = self.began.elapsed().as_secs();
            writeln!(io::stderr(), "{done} of {of} {what} after {seconds} s").ok();
        }
    }
}

/// Rounds to a number of decimals, so that JSON shows no noise.
pub(crate) fn rounded(number: f64, decimals: i32) -> f64 {
    (number * 10_f64.powi(decimals)).round() / 10_f64.powi(decimals)
}
