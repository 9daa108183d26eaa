//! The extended attributes that bind an activity or a condition to a command.

use std::fmt::Display;
use std::str::FromStr;

use smartgrid_proto::{RelPath, SiteName, template};

use super::element::Element;
use super::scope::Scope;
use super::shell::{Code, STATE};
use crate::shell::{quote, quote_template};
use crate::{Builder, Input, ReadError, Result};

/// The keys of one command alone.
pub(super) const COMMAND: [&str; 6] = ["command", "script", "stdin", "stdout", "stderr", "outputs"];

/// The keys that, on a package or a process, hold for each command.
#[rustfmt::skip]
pub(super) const DEFAULTS: [&str; 17] = [
    "env", "inputs", "cores", "memory", "disk", "gpus", "time", "network", "require", "site",
    "retries", "retry_delay", "at_most_once", "speculate", "image", "requirements", "rank",
];

/// Keys of a job file that would change what a job means, and that no element takes.
pub(super) const REFUSED: [&str; 8] =
    ["processes", "machines", "app", "features", "replace", "array", "for_each", "site_check"];

/// The directory in which a command sets fields.
const SET: &str = "set";
const SHELLS: [&str; 8] = ["sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh", "fish"];

/// An extended attribute of ours.
#[derive(Clone)]
pub(super) struct Setting {
    pub(super) key: &'static str,
    pub(super) value: String,
    pub(super) offset: usize,
}

impl Setting {
    /// Its value is in `Value`, or else is the element's text.
    pub(super) fn new(key: &'static str, element: Element) -> Self {
        let value = element.get("Value").map_or_else(|| dedent(&element.raw_text()), str::to_owned);
        Self { key, value, offset: element.offset() }
    }

    pub(super) fn error(&self, message: impl Display) -> ReadError {
        ReadError::new(self.offset, format!("`{}`: {message}", self.key))
    }

    pub(super) fn parse<T: FromStr<Err: Display>>(&self) -> Result<T> {
        self.value.parse().map_err(|error| self.error(error))
    }

    pub(super) fn is_program(&self) -> bool {
        matches!(self.key, "command" | "script")
    }

    /// Applies it to a task, unless it is one that [`invocation`] or [`run`] has seen to.
    pub(super) fn apply(&self, builder: &mut Builder) -> Result<()> {
        let action = &mut builder.action;
        match self.key {
            "env" => action.env.extend(self.pairs(template::escape)?),
            "require" => action.needs.require.extend(self.pairs(str::to_owned)?),
            "inputs" => {
                for word in self.words()? {
                    let input = Input::from_path(&word).map_err(|error| self.error(error))?;
                    self.path(input.target.as_str())?;
                    builder.add_input(self.offset, input)?;
                }
            }
            "site" => {
                let site = |word: &String| word.parse().map(|it: SiteName| it.to_string());
                let sites: Result<_, _> = self.words()?.iter().map(site).collect();
                action.needs.sites = sites.map_err(|error| self.error(error))?;
            }
            "cores" => action.needs.cores = self.parse()?,
            "memory" => action.needs.memory = self.parse()?,
            "disk" => action.needs.disk = self.parse()?,
            "gpus" => action.needs.gpus = self.parse()?,
            "time" => action.needs.time = Some(self.parse()?),
            "network" => action.needs.network = self.parse()?,
            "image" => action.needs.image = Some(self.parse()?),
            "requirements" => action.needs.requirements = Some(self.parse()?),
            "rank" => action.needs.rank = Some(self.parse()?),
            "retries" => action.retries = self.parse()?,
            "retry_delay" => action.retry_delay = Some(self.parse()?),
            "at_most_once" => action.at_most_once = self.parse()?,
            "speculate" => action.speculate = self.parse()?,
            _ => {}
        }
        builder.validate(self.offset)
    }

    fn words(&self) -> Result<Vec<String>> {
        let words =
            shlex::split(&self.value).ok_or_else(|| self.error("a quote is never closed"))?;
        if words.is_empty() { Err(self.error("it is empty")) } else { Ok(words) }
    }

    fn pairs(&self, write: fn(&str) -> String) -> Result<Vec<(String, String)>> {
        let pair = |word: &String| match word.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), write(value))),
            None => Err(self.error(format!("{word:?} is not NAME=VALUE"))),
        };
        self.words()?.iter().map(pair).collect()
    }

    /// A path in the task's directory that is not the workflow's own.
    fn path(&self, word: &str) -> Result<RelPath> {
        let path: RelPath = word.parse().map_err(|error| self.error(error))?;
        match path.as_str().split('/').next() {
            Some(top @ (STATE | SET)) => Err(self.error(format!("the name `{top}` is taken"))),
            _ => Ok(path),
        }
    }

    /// The field that a stream is led to, as `set/NAME`.
    fn is_field(&self) -> bool {
        self.value.split_once('/').is_some_and(|(top, name)| top == SET && template::is_name(name))
    }

    /// One word of sh, in which each `{{name}}` is that field's value.
    fn filled(&self, word: &str, scope: &Scope) -> Result<String> {
        quote_template(word, |name| {
            let field =
                scope.find(name).ok_or_else(|| self.error(format!("`{name}` is no data field")))?;
            Ok(format!("\"$(get {})\"", field.file))
        })
    }

    fn command(&self, scope: &Scope) -> Result<String> {
        let words = self.words()?;
        let is_shell = |word: &&String| SHELLS.contains(&word.rsplit('/').next().unwrap_or(word));
        let options = words.iter().skip_while(|word| !is_shell(word));
        let mut options = options.skip_while(|word| !(word.starts_with('-') && word.contains('c')));
        let code = options.find(|word| !word.starts_with('-'));
        if code.is_some_and(|code| template::names(code).next().is_some()) {
            let error = self.error("a shell would take a field's value for code");
            return Err(error.hint("use a `script`, in which each field is a variable"));
        } else if words.iter().any(|word| ["|", ">", ">>", "<", "&&", "||"].contains(&&**word)) {
            return Err(self.error("no shell reads it").hint("use a `script`"));
        } else if words[0].contains('=') {
            return Err(self.error("it must begin with a program").hint("set variables in `env`"));
        }
        let words: Result<Vec<_>, _> = words.iter().map(|word| self.filled(word, scope)).collect();
        Ok(words?.join(" "))
    }
}

/// The test that a command makes, if these settings bind one.
pub(super) fn test(settings: &[Setting], scope: &Scope) -> Result<Option<Code>> {
    let code = invocation(settings, scope)?;
    Ok(code.map(|code| Code { text: format!("{{ {}; answer $?; }}", code.text), ..code }))
}

/// Likewise, the commands that run one and take up its fields and outputs.
pub(super) fn run(settings: &[Setting], scope: &Scope) -> Result<Option<Code>> {
    let Some(mut code) = invocation(settings, scope)? else { return Ok(None) };
    code.text += "\ncollect";
    code.text.extend(scope.fields.iter().map(|it| format!(" {}={}", it.variable, it.file)));
    let streams = ["stdout", "stderr"].into_iter().filter_map(|key| last(settings, key));
    let mut outputs =
        Vec::from_iter(streams.filter(|it| !it.is_field()).map(|it| (it, it.value.clone())));
    for setting in settings.iter().filter(|it| it.key == "outputs") {
        outputs.extend(setting.words()?.into_iter().map(|word| (setting, word)));
    }
    for (setting, word) in outputs {
        code.text += &format!("\nkeep {}", setting.filled(setting.path(&word)?.as_str(), scope)?);
    }
    Ok(Some(code))
}

pub(super) fn last<'s>(settings: &'s [Setting], key: &str) -> Option<&'s Setting> {
    settings.iter().rfind(|it| it.key == key)
}

/// Runs the last program among the settings, with each field in a variable.
fn invocation(settings: &[Setting], scope: &Scope) -> Result<Option<Code>> {
    let Some(program) = settings.iter().rfind(|it| it.is_program()) else { return Ok(None) };
    let (mut before, script) = ("unpack\n".to_owned(), quote(&program.value));
    let mut words = if program.key == "command" {
        program.command(scope)?
    } else if program.value.is_empty() {
        return Err(program.error("it is empty"));
    } else if program.value.starts_with("#!") {
        before += &format!("printf '%s\\n' {script} >.script\nchmod +x .script\n");
        "./.script".into()
    } else {
        format!("/bin/sh -c {script}")
    };
    let stdout = last(settings, "stdout").map(|it| &it.value);
    for (key, arrow) in [("stdin", "<"), ("stdout", ">"), ("stderr", "2>")] {
        let Some(stream) = last(settings, key) else { continue };
        if key == "stderr" && stdout == Some(&stream.value) {
            words += " 2>&1";
            continue;
        } else if !stream.is_field() {
            stream.path(&stream.value)?;
        }
        let path = stream.filled(&stream.value, scope)?;
        if stream.value.contains('/') {
            before += &format!("mkdir -p ./\"$(dirname ./{path})\"\n");
        }
        words += &format!(" {arrow}./{path}");
    }
    let variables =
        scope.fields.iter().map(|it| format!("{}=\"$(get {})\" ", it.variable, it.file));
    Ok(Some(Code {
        label: program.value.clone(),
        text: format!("{before}env {}{words}", String::from_iter(variables)),
        settings: [&scope.settings, settings].concat(),
    }))
}

/// The text without the indentation that the XML around it gave it.
fn dedent(text: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let common = text.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    let lines = text.lines().map(|line| &line[common.min(indent(line))..]);
    Vec::from_iter(lines).join("\n").trim().to_owned()
}
