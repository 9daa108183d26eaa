//! What has to happen around a command, as a script that runs the command as `"$@"`.

use std::convert::Infallible;

use smartgrid_proto::template;

use super::document::Scope;
use super::sandbox::Sandbox;
use crate::shell::quote_template;
use crate::{Builder, Result};

/// All its texts are templates.
#[derive(Default)]
pub(super) struct Wrapper {
    pub(super) sandbox: Sandbox,
    pub(super) prologue: Option<Vec<String>>,
    pub(super) epilogue: Option<Vec<String>>,
    /// The patterns among the outputs.
    pub(super) patterns: Vec<String>,
}

impl Wrapper {
    /// The output directory for what matches a pattern, since a task's outputs are named in advance.
    pub(super) const MATCHES: &str = "OutputSandbox";
    /// Received files pass through here, since one may be named like the node that made it.
    const TRANSIT: &str = ".received";

    /// Puts the script around the builder's command, if it has anything to do. A job that cannot be
    /// submitted is only ever shown, and keeps the command that its author wrote.
    pub(super) fn wrap(self, job: Scope, builder: &mut Builder) -> Result<()> {
        let has_hooks = self.prologue.is_some() || self.epilogue.is_some();
        if !has_hooks && self.sandbox.moves().is_empty() && self.patterns.is_empty() {
            return Ok(());
        }
        if builder.action.needs.processes.is_some() {
            let message =
                "an MPI job can have no prologue, epilogue, output pattern or received file";
            let hint = "leave out JobType, and call mpirun from a script";
            builder.unsupported.push(job.error(message).hint(hint));
        }
        if builder.unsupported.is_empty() {
            let action = &mut builder.action;
            let mut program = std::mem::replace(&mut action.executable, "/bin/sh".into());
            let script = self.script(&mut program);
            job.charge_text(&script)?;
            action.arguments.splice(..0, ["-c".into(), script, "jdl-wrapper".into(), program]);
        }
        Ok(())
    }

    fn script(mut self, program: &mut String) -> String {
        let mut before = Vec::new();
        let moves = self.sandbox.moves();
        if !moves.is_empty() {
            let arrived = Vec::from_iter(moves.iter().map(|(from, _)| quote(from))).join(" ");
            before.push(format!("mkdir {}", Self::TRANSIT));
            before.push(format!("mv -- {arrived} {}", Self::TRANSIT));
            for (_, name) in moves {
                let (name, transit) = (quote(name), Self::TRANSIT);
                before.push(format!("rm -rf ./{name} && mv {transit}/{name} ."));
            }
        }
        let hooks = self.prologue.iter_mut().chain(&mut self.epilogue);
        for program in hooks.filter_map(|words| words.first_mut()).chain([program]) {
            if let Some(name) = self.sandbox.find(program) {
                *program = format!("./{name}");
                before.push(format!("chmod +x {}", quote(program)));
            }
        }
        before.extend(self.prologue.as_deref().map(hook));
        let mut lines = Vec::from_iter(before.into_iter().map(|line| line + " || exit"));

        if self.epilogue.is_none() && self.patterns.is_empty() {
            lines.push(r#"exec "$@""#.into());
            return lines.join("\n");
        }
        lines.push(r#""$@"; status=$?"#.into());
        lines.extend(self.epilogue.map(|words| hook(&words) + " || status=$?"));
        if !self.patterns.is_empty() {
            let patterns = Vec::from_iter(self.patterns.iter().map(|it| pattern(it))).join(" ");
            let into = Self::MATCHES;
            lines.push(format!("set -- {patterns}; mkdir -p {into}"));
            lines.push(format!(r#"for f; do [ ! -e "$f" ] || cp -R -- "$f" {into} || exit; done"#));
        }
        lines.push("exit $status".into());
        lines.join("\n")
    }
}

/// A prologue or an epilogue has no share in the job's input and output.
fn hook(words: &[String]) -> String {
    Vec::from_iter(words.iter().map(|word| quote(word))).join(" ") + " </dev/null >&2"
}

/// A template as one word. Its values come from the environment, so that none becomes code.
fn quote(word: &str) -> String {
    let Ok(quoted) = quote_template(word, |name| Ok::<_, Infallible>(format!("\"${name}\"")));
    template::escape(&quoted)
}

fn pattern(pattern: &str) -> String {
    let is_kept = |c: char| c.is_alphanumeric() || "*?[]!-./_{}".contains(c);
    pattern.chars().map(|c| if is_kept(c) { c.into() } else { quote(&c.to_string()) }).collect()
}
