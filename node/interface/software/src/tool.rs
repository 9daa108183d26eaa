//! Finds and runs uv, micromamba and pixi.

use std::io::{BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Submitter;
use crate::error::{At, Error, Result, redact};
use crate::files;

/// The lines of a tool's output that an error shows.
const ERROR_LINES: usize = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tool {
    Uv,
    Micromamba,
    Pixi,
}

impl Tool {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Uv => "uv",
            Self::Micromamba => "micromamba",
            Self::Pixi => "pixi",
        }
    }

    pub(crate) fn install_command(self) -> &'static str {
        match self {
            Self::Uv => "curl -LsSf https://astral.sh/uv/install.sh | sh",
            Self::Micromamba => "bash <(curl -L https://micro.mamba.pm/install.sh)",
            Self::Pixi => "curl -fsSL https://pixi.sh/install.sh | sh",
        }
    }

    pub(crate) fn find(self, submitter: &Submitter) -> Result<PathBuf> {
        // micromamba's set-up defines a shell function and this variable, and leaves PATH alone.
        let named = || submitter.path("MAMBA_EXE").filter(|it| files::name(it) == self.name());
        submitter.which(self.name()).or_else(named).ok_or(Error::missing(self))
    }
}

/// What one preparation runs its tools with.
pub(crate) struct Runner<'a> {
    pub submitter: &'a Submitter,
    /// A private directory that is removed afterwards.
    pub work: &'a Path,
    pub progress: &'a mut dyn FnMut(&str),
}

pub(crate) struct Output {
    pub stdout: String,
    pub stderr: String,
}

impl Runner<'_> {
    pub(crate) fn tool(&self, tool: Tool) -> Result<Command> {
        Ok(self.command(&tool.find(self.submitter)?))
    }

    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.submitter.directory).env_clear().envs(&self.submitter.variables);
        command.env_remove("FORCE_COLOR").env_remove("CLICOLOR_FORCE").env("NO_COLOR", "1");
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        command
    }

    /// Runs a command to its end. `action` completes "could not …".
    pub(crate) fn run(&mut self, command: &mut Command, action: &str) -> Result<Output> {
        let program = PathBuf::from(command.get_program());
        let mut file = tempfile::tempfile_in(self.work).at(self.work)?;
        command.stdin(Stdio::null()).stdout(file.try_clone().at(self.work)?).stderr(Stdio::piped());
        let mut child = command.spawn().at(&program)?;
        let mut stderr = String::new();
        let lines = child.stderr.take().into_iter().flat_map(|it| BufReader::new(it).split(b'\n'));
        for line in lines.map_while(std::io::Result::ok) {
            let line = String::from_utf8_lossy(&line);
            if ["Downloading ", "Building "].iter().any(|it| line.trim_start().starts_with(it)) {
                (self.progress)(&redact(line.trim()));
            } else if !line.starts_with("Using Python ") {
                stderr.extend([&line, "\n"]);
            }
        }
        let status = child.wait().at(&program)?;
        let mut stdout = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut stdout)).at(self.work)?;
        let stdout = String::from_utf8_lossy(&stdout).into_owned();
        if status.success() {
            return Ok(Output { stdout, stderr });
        }
        let output = [logged_errors(&stdout), stderr, stdout]
            .into_iter()
            .find(|text| !text.trim().is_empty())
            .unwrap_or_else(|| format!("{} ended with {status}", program.display()));
        let lines: Vec<_> = output.trim_end().lines().collect();
        let last = lines[lines.len().saturating_sub(ERROR_LINES)..].iter();
        let indented = last.map(|line| format!("  {}", line.trim_start_matches("error: ")));
        let output = redact(&Vec::from_iter(indented).join("\n"));
        Err(Error::Failed { action: action.into(), output, hint: None })
    }
}

/// With `--json`, micromamba prints its reasons as part of its answer.
fn logged_errors(stdout: &str) -> String {
    let answer: serde_json::Value = serde_json::from_str(stdout).unwrap_or_default();
    let mut text = String::new();
    for entry in answer["log_history"].as_array().into_iter().flatten() {
        let message = entry["message"].as_str().unwrap_or_default();
        if entry["level"] != "info" && !text.contains(message) {
            text.extend([message, "\n"]);
        }
    }
    text
}
