//! The files that go with a job, and those that come back.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_proto::{RelPath, StepName, template};

use super::document::Scope;
use super::value::Value;
use super::wrapper::Wrapper;
use crate::input::split_scheme;
use crate::{Builder, Input, Result};

/// CREAM's way to say that the outputs are kept until they are fetched.
const KEEP: &str = "gsiftp://localhost";

/// What a task finds in its directory. A sandbox is flat: each file lies under its last name.
#[derive(Default)]
pub(super) struct Sandbox {
    /// Where each name comes from. Both are templates.
    sources: BTreeMap<String, String>,
    /// The names that other nodes supply, in the order of the file.
    received: Vec<String>,
    pub(super) suppliers: BTreeSet<StepName>,
}

impl Sandbox {
    /// The name under which a file lies, given that or its path on the submitter's machine.
    pub(super) fn find<'a>(&self, path: &'a str) -> Option<&'a str> {
        let (name, path) = (last_name(path), path.trim_start_matches("./"));
        let source = self.sources.get(name)?;
        (path == name || path == source.trim_start_matches("./")).then_some(name)
    }

    /// How to call a program. A task looks in `PATH` first, where a script named `test` would lose.
    pub(super) fn program(&self, path: String) -> String {
        match self.find(&path) {
            Some(name) if name != path || !name.contains('.') => format!("./{name}"),
            _ => path,
        }
    }

    /// Where a file lies before the wrapper has moved any.
    pub(super) fn before_the_run(&self, path: String) -> String {
        match self.find(&path) {
            Some(name) if self.received.iter().any(|it| it == name) => self.sources[name].clone(),
            Some(name) => name.to_owned(),
            None => path,
        }
    }

    /// Where each file of another node arrives, and where the job expects it.
    pub(super) fn moves(&self) -> Vec<(&String, &String)> {
        self.received.iter().map(|name| (&self.sources[name], name)).collect()
    }

    /// Notes where a name comes from, and says whether the name is new.
    fn add(&mut self, entry: Value, name: &str, source: &str) -> Result<bool> {
        match self.sources.insert(name.to_owned(), source.to_owned()) {
            Some(earlier) if earlier != source => {
                Err(entry.error(format!("{earlier} and {source} would both land at {name}")))
            }
            earlier => Ok(earlier.is_none()),
        }
    }
}

pub(super) fn lower_inputs(job: Scope, builder: &mut Builder) -> Result<Sandbox> {
    let mut sandbox = Sandbox::default();
    for (entry, path) in paths(job, "InputSandbox")? {
        let Some(node) = entry.supplier else {
            send(entry, &located(entry, path)?, &mut sandbox, builder)?;
            continue;
        };
        let (name, source) = (last_name(&path), format!("{}/{}", node.step, inside(entry, &path)?));
        if is_pattern(&path) {
            let error = entry.error("another node cannot receive a pattern's matches");
            builder.unsupported.push(error);
        } else if sandbox.add(entry, name, &source)? {
            sandbox.received.push(name.to_owned());
            sandbox.suppliers.insert(node.step.clone());
        }
    }
    Ok(sandbox)
}

/// The templates in a list of files. A parameter of DIRAC's can stand for several, as `{a,b}`.
fn paths<'a>(job: Scope<'a>, name: &str) -> Result<Vec<(Value<'a>, String)>> {
    let mut paths = Vec::new();
    for entry in job.list(name)? {
        let text = entry.template()?;
        let varies = template::names(&text).next().is_some();
        if let Some(binding) = job.binding.filter(|_| varies)
            && (!binding.fills_only_names(&text) || is_pattern(&text))
        {
            binding.pin();
        }
        let list = text.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
        let all = match list.filter(|it| job.binding.is_some() && !it.contains('{')) {
            Some(list) => list.split(',').collect(),
            None => vec![text.trim()],
        };
        paths.extend(all.into_iter().filter(|it| !it.is_empty()).map(|it| (entry, it.to_owned())));
    }
    Ok(paths)
}

/// A relative path lies below `InputSandboxBaseURI`, if there is one.
fn located(entry: Value, path: String) -> Result<String> {
    match entry.scope.get("InputSandboxBaseURI")? {
        Some(base) if scheme(&path).is_none() && !path.starts_with('/') => {
            Ok(format!("{}/{path}", base.template()?.trim_end_matches('/')))
        }
        _ => Ok(path),
    }
}

fn send(entry: Value, uri: &str, sandbox: &mut Sandbox, builder: &mut Builder) -> Result<()> {
    let (path, is_local) = match scheme(uri) {
        None => (uri, true),
        Some((scheme, rest)) if scheme == "file" => {
            let path = rest.strip_prefix("//").unwrap_or(rest);
            (path.strip_prefix("localhost").filter(|it| it.starts_with('/')).unwrap_or(path), true)
        }
        Some((scheme, _)) if scheme == "http" || scheme == "https" => (uri, false),
        Some((scheme, _)) => {
            let error = entry.error(format!("{scheme}: sources are not supported: {uri}"));
            builder.unsupported.push(error.hint("use a local path, or an http: or https: URL"));
            return Ok(());
        }
    };
    let literal = template::literal(path);
    let sources = match literal.as_deref().filter(|it| is_local && is_pattern(it)) {
        Some(pattern) => matches(entry, pattern, builder)?,
        None => vec![path.to_owned()],
    };
    for source in sources {
        let named = if is_local { &source } else { source.split(['?', '#']).next().unwrap_or("") };
        let name = last_name(named);
        if !sandbox.add(entry, name, &source)? {
            continue;
        }
        match template::literal(&source) {
            Some(source) => {
                let name = template::literal(name).unwrap_or_default();
                let input = Input { source: source.into(), target: inside(entry, &name)? };
                builder.add_input(entry.offset(), input)?;
            }
            None => {
                // Each row's file needs a place of its own in the stock.
                let is_apart =
                    is_local && template::names(&source).count() == template::names(name).count();
                entry.scope.binding.iter().filter(|_| !is_apart).for_each(|it| it.pin());
                let target = inside(entry, name)?;
                builder.sent.picked.push(Input { source: source.into(), target });
            }
        }
    }
    Ok(())
}

/// The files that match a pattern, as templates.
fn matches(entry: Value, pattern: &str, builder: &mut Builder) -> Result<Vec<String>> {
    let found = entry.scope.document.files.glob(pattern).map_err(|why| entry.error(why))?;
    entry.scope.charge(found.len())?;
    if found.is_empty() {
        builder.unsupported.push(entry.error(format!("no file matches {pattern}")));
    }
    Ok(found.iter().map(|path| template::escape(path)).collect())
}

/// Returns the patterns among the outputs, whose matches the wrapper must gather.
pub(super) fn lower_outputs(job: Scope, builder: &mut Builder) -> Result<Vec<String>> {
    let mut patterns = Vec::new();
    for (entry, path) in paths(job, "OutputSandbox")? {
        let mut path = inside(entry, &path)?;
        if is_pattern(path.as_str()) {
            let message = format!("what matches {path} comes home in {}/", Wrapper::MATCHES);
            entry.warn(builder, message);
            patterns.push(path.to_string());
            path = inside(entry, Wrapper::MATCHES)?;
        }
        // These are DIRAC's names for the streams of a job that gives none.
        match path.as_str() {
            "std.out" => _ = builder.action.stdout.get_or_insert_with(|| path.clone()),
            "std.err" => _ = builder.action.stderr.get_or_insert_with(|| path.clone()),
            _ => {}
        }
        builder.add_output(entry.offset(), path)?;
    }
    for name in ["OutputSandboxDestURI", "OutputSandboxBaseDestURI"] {
        for (entry, uri) in paths(job, name)? {
            match scheme(&uri) {
                _ if uri.trim_end_matches('/') == KEEP => {}
                Some((scheme, _)) if scheme != "file" => {
                    let error =
                        entry.error(format!("{scheme}: destinations are not supported: {uri}"));
                    let hint = "leave it out, and save the outputs with `smartgrid fetch`";
                    builder.unsupported.push(error.hint(hint));
                }
                _ => {
                    entry.warn(builder, format!("{name} is ignored: outputs keep their own names"))
                }
            }
        }
    }
    Ok(patterns)
}

/// A path that must lie in the task's directory.
pub(super) fn inside(value: Value, path: &str) -> Result<RelPath> {
    path.parse().map_err(|error| value.error(error))
}

/// A URI's scheme in lower case, and what follows its colon. `run:1.txt` has none, but `LFN:a` has.
fn scheme(uri: &str) -> Option<(String, &str)> {
    let (scheme, rest) = split_scheme(uri)?;
    let scheme = scheme.to_ascii_lowercase();

    let is_known = ["file", "lfn", "guid", "sb"].contains(&scheme.as_str());
    (is_known || rest.starts_with('/')).then_some((scheme, rest))
}

fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

fn last_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}
