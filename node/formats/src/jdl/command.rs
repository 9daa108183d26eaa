//! The command of a job: its environment, its words and its streams.

use smartgrid_proto::{RelPath, limits};

use super::document::Scope;
use super::sandbox::{Sandbox, inside};
use super::shell::{Caveat, Shell};
use super::value::Value;
use super::wrapper::Wrapper;
use crate::{Builder, Result};

pub(super) fn lower(job: Scope, builder: &mut Builder, wrapper: &mut Wrapper) -> Result<()> {
    let sandbox = &wrapper.sandbox;
    environment(job, builder)?;
    let mut read = |program, arguments| words(job, [program, arguments], sandbox, builder);
    let nothing = || job.error("the job has nothing to run: it has no Executable");
    let mut command = read("Executable", "Arguments")?.ok_or_else(nothing)?;
    wrapper.prologue = read("Prologue", "PrologueArguments")?;
    wrapper.epilogue = read("Epilogue", "EpilogueArguments")?;

    let action = &mut builder.action;
    (action.executable, action.arguments) = (command.remove(0), command);
    action.stdin = stream(job, "StdInput", |path| sandbox.before_the_run(path))?;
    action.stdout = stream(job, "StdOutput", |path| path)?;
    action.stderr = stream(job, "StdError", |path| path)?;
    let top = job.document.top();
    let inherited = top.get("DefaultNodeRetryCount")?.or(top.get("RetryCount")?);
    let retries = job.get("RetryCount")?.or(inherited);
    action.retries = retries.map_or(Ok(0), Value::whole)?;
    Ok(())
}

fn environment(job: Scope, builder: &mut Builder) -> Result<()> {
    builder.action.env.extend(job.binding.into_iter().flat_map(|it| it.environment()));
    for entry in [job.list("Environment")?, job.list("ExecutionEnvironment")?].concat() {
        let template = entry.template()?;
        let Some((name, value)) = template.split_once('=') else {
            return Err(entry.must_be("a list of \"NAME=VALUE\""));
        };
        if let Some(binding) = job.binding.filter(|_| name.contains("{{")) {
            binding.pin();
        }
        let unquote = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
        let mut shell = Shell::new(&builder.action.env, false);
        let value = unquote('\'')
            .map_or_else(|| shell.expand(unquote('"').unwrap_or(value)), str::to_owned);
        // `LIBS=lib:$LIBS` adds to what may be there, which is nothing.
        shell.caveats.retain(|caveat| *caveat != Caveat::Empty(name.into()));
        report(entry, shell.caveats, builder)?;
        job.charge_text(&value)?;
        builder.action.env.insert(name.trim().to_owned(), value);
    }
    Ok(())
}

/// A program and its arguments, unless the job names no such program.
fn words(
    job: Scope,
    [program, arguments]: [&str; 2],
    sandbox: &Sandbox,
    builder: &mut Builder,
) -> Result<Option<Vec<String>>> {
    let Some(program) = job.get(program)? else { return Ok(None) };
    let mut shell = Shell::new(&builder.action.env, true);
    let mut words = vec![sandbox.program(shell.expand(program.template()?.trim()))];
    report(program, shell.caveats, builder)?;
    if words[0].is_empty() {
        return Ok(None);
    }
    for line in job.list(arguments)? {
        let mut shell = Shell::new(&builder.action.env, true);
        let more = shell.split(&line.template()?);
        report(line, shell.caveats, builder)?;
        more.iter().try_for_each(|word| job.charge_text(word))?;
        words.extend(more);
    }
    Ok(Some(words))
}

fn report(value: Value, mut caveats: Vec<Caveat>, builder: &mut Builder) -> Result<()> {
    let key = value.name;
    caveats.dedup();
    value.scope.charge(caveats.len())?;
    for caveat in caveats {
        match caveat {
            Caveat::Unset(name) => {
                let error = value.error(format!("no site sets ${name}"));
                builder.unsupported.push(error.hint("set it in Environment"));
            }
            Caveat::Empty(name) => {
                value.warn(builder, format!("no site sets ${name}, so it is empty"))
            }
            Caveat::Directory(name) => {
                value.warn(builder, format!("${name} is read as `.`, the task's directory"))
            }
            Caveat::Shell(sign) => {
                let message = format!("`{sign}` in {key} needs a shell, and a task has none");
                let hint = "put it in single quotes, use StdOutput, or move it into a script";
                builder.unsupported.push(value.error(message).hint(hint));
            }
            Caveat::Literal(sign) => value
                .warn(builder, format!("`{sign}` in {key} stays as it is, since no shell sees it")),
            Caveat::Unclosed => return Err(value.error("a quote in this text is never closed")),
            Caveat::TooLong => {
                let limit = limits::COMMAND_BYTES >> 20;
                return Err(value.error(format!("this expands past the limit of {limit} MiB")));
            }
        }
    }
    Ok(())
}

fn stream(job: Scope, name: &str, locate: impl Fn(String) -> String) -> Result<Option<RelPath>> {
    let Some(value) = job.get(name)? else { return Ok(None) };
    match value.template()?.trim() {
        "" | "/dev/null" => Ok(None),
        path => inside(value, &locate(path.to_owned())).map(Some),
    }
}
