//! Why there is no bundle.

use std::io;
use std::path::{Path, PathBuf};

use crate::tool::Tool;

/// Why there is no bundle. No message holds a password or a token.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error("neither --pip nor --conda is given")]
    NoSource,
    #[error("{}: {problem}", .path.display())]
    Source { path: PathBuf, problem: String, hint: Option<String> },
    #[error("{name} is needed to prepare this software, and is not on PATH")]
    MissingTool { name: &'static str, install: &'static str },
    #[error("could not {action}:\n{output}")]
    Failed { action: String, output: String, hint: Option<String> },
    #[error("{}: {error}", .path.display())]
    Io { path: PathBuf, error: io::Error },
}

impl Error {
    /// What the user can do about it.
    pub fn hint(&self) -> Option<String> {
        match self {
            Self::Source { hint, .. } | Self::Failed { hint, .. } => hint.clone(),
            Self::MissingTool { install, .. } => Some(format!("install it: {install}")),
            Self::NoSource | Self::Io { .. } => None,
        }
    }

    pub(crate) fn invalid(path: &Path, problem: impl ToString) -> Self {
        Self::Source { path: path.into(), problem: redact(&problem.to_string()), hint: None }
    }

    pub(crate) fn missing(tool: Tool) -> Self {
        Self::MissingTool { name: tool.name(), install: tool.install_command() }
    }

    pub(crate) fn with_hint(mut self, text: impl Into<String>) -> Self {
        if let Self::Source { hint, .. } | Self::Failed { hint, .. } = &mut self {
            *hint = Some(text.into());
        }
        self
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for std::result::Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::Io { path: path.into(), error: error.into() })
    }
}

/// Removes the users, passwords and conda tokens from the URLs in a text.
pub(crate) fn redact(text: &str) -> String {
    let text = crate::files::regex(r"://[^/\s]*@").replace_all(text, "://");
    crate::files::regex(r"(://[^/\s]+)/t/[^/\s]+").replace_all(&text, "$1").into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn credentials_are_removed_from_urls() {
        assert_eq!(
            super::redact("at https://me:p@ss@a.org/simple and http://b.org/t/xy-1/lab/t/z"),
            "at https://a.org/simple and http://b.org/lab/t/z"
        );
    }
}
