//! How a command fails.

use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;

use smartgrid_api::{Code, Problem};
use smartgrid_datastore::NodeDir;
use smartgrid_formats::Diagnostic;
use smartgrid_transport::TlsError;

use crate::output::note;

/// The exit statuses that scripts rely on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// The job failed or was cancelled, or the node itself failed.
    Failed = 1,
    /// Bad usage or input.
    BadInput = 2,
    /// The node, or the job's home, cannot be reached.
    Unreachable = 3,
    /// `--timeout` passed.
    TimedOut = 4,
}

/// One message with the cause, perhaps a hint, and the exit status.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}", message.as_deref().unwrap_or_default())]
pub struct Failure {
    status: u8,
    message: Option<String>,
    hint: Option<String>,
    unanswered: bool,
}

impl Failure {
    /// A failure with this cause.
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self { message: Some(message.to_string()), ..Self::quiet(exit as u8) }
    }

    pub(crate) fn unanswered(message: impl Display) -> Self {
        Self { unanswered: true, ..Self::new(Exit::Unreachable, message) }
    }

    /// Bad usage or input.
    pub fn bad_input(message: impl Display) -> Self {
        Self::new(Exit::BadInput, message)
    }

    /// A file that the user named or set up cannot be used for this purpose, such as "read".
    pub fn file(verb: &str, path: &Path, cause: impl Display) -> Self {
        Self::bad_input(format!("cannot {verb} {}: {cause}", path.display()))
    }

    /// The directory holds no node.
    pub fn no_node(dir: &NodeDir) -> Self {
        Self::new(Exit::Unreachable, format!("there is no node in {}", dir.path().display()))
            .hint("make one with `smartgrid init --name NAME`, name its directory with --dir, or use another with --url")
    }

    /// A mistake in a file.
    pub fn in_file(path: &Path, diagnostic: &Diagnostic) -> Self {
        let message = diagnostic.render(&path.to_string_lossy());
        Self { hint: diagnostic.hint.clone(), ..Self::bad_input(message) }
    }

    /// Just an exit status, when all has been said.
    pub fn quiet(status: u8) -> Self {
        Self { status, message: None, hint: None, unanswered: false }
    }

    /// What might help.
    pub fn advice(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// Adds what might help.
    #[must_use]
    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Whether the node or the job's home gave no answer, as opposed to a refusal.
    pub(crate) fn is_unanswered(&self) -> bool {
        self.unanswered
    }

    /// Whether a node is away, stopping or at a limit.
    pub(crate) fn is_outage(&self) -> bool {
        self.status == Exit::Unreachable as u8
    }

    /// Prints it on standard error, and gives the exit status.
    pub fn report(self) -> ExitCode {
        for (label, text) in [("error", self.message), ("hint", self.hint)] {
            if let Some(text) = text {
                note(format!("{label}: {text}"));
            }
        }
        self.status.into()
    }
}

/// Ends a command that has already printed what went wrong, if anything did.
pub fn fail_quietly_if(has_failed: bool) -> Result<(), Failure> {
    if has_failed { Err(Failure::quiet(Exit::Failed as u8)) } else { Ok(()) }
}

impl From<Problem> for Failure {
    fn from(Problem { code, message, hint }: Problem) -> Self {
        let exit = match code {
            Code::Damaged => Exit::Failed,
            Code::Invalid
            | Code::Unauthorized
            | Code::Forbidden
            | Code::NotFound
            | Code::MethodNotAllowed
            | Code::TooLarge => Exit::BadInput,
            Code::HomeUnreachable | Code::Unavailable | Code::Internal => Exit::Unreachable,
        };
        Self { hint, unanswered: code == Code::HomeUnreachable, ..Self::new(exit, message) }
    }
}

impl From<TlsError> for Failure {
    fn from(error: TlsError) -> Self {
        let hint = match error {
            TlsError::Mismatch(..) => "the key must be that of the file's first certificate",
            TlsError::NoAuthority => {
                "name the node's certificate, or its authority's, with --ca-file"
            }
            TlsError::Unreadable(..) | TlsError::Missing(..) => return Self::bad_input(error),
        };
        Self::bad_input(error).hint(hint)
    }
}
