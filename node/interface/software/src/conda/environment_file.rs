//! Reads `environment.yml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::python::requirements::Requirements;
use crate::{Submitter, files};

pub(crate) struct EnvironmentFile {
    /// The channels and conda packages, as micromamba reads them.
    pub specification: Value,
    /// What a channel's relative path starts from.
    pub directory: PathBuf,
    pub pip: Option<Box<Requirements>>,
    pub variables: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an environment file, with `dependencies:`")]
struct Written {
    channels: Option<Vec<String>>,
    dependencies: Vec<Value>,
    variables: Option<BTreeMap<String, String>>,
}

impl EnvironmentFile {
    /// The newest of one package from conda-forge.
    pub(crate) fn of(dependency: &str, directory: &Path) -> Self {
        let specification =
            json!({"channels": ["conda-forge", "nodefaults"], "dependencies": [dependency]});
        Self { specification, directory: directory.into(), pip: None, variables: BTreeMap::new() }
    }

    pub(super) fn parse(
        path: &Path,
        text: &str,
        submitter: &Submitter,
        read: &mut Vec<PathBuf>,
    ) -> Result<Self> {
        let written: Written = serde_norway::from_str(text).map_err(|error| {
            let problem = error.to_string();
            let odd =
                text.lines().position(|it| it.starts_with(['\t', '`']) || it.contains('\u{a0}'));
            if let Some(index) = odd {
                let problem =
                    "has a tab, a no-break space or a code fence, which YAML does not take";
                Error::invalid(path, format!("line {} {problem}", index + 1))
            } else if problem.starts_with("invalid type: string") {
                // A file that is no YAML map is one long string, which the message would quote.
                Error::invalid(path, "is neither an environment file nor an explicit list")
                    .with_hint("`conda env export` writes one; requirements go to --pip")
            } else {
                Error::invalid(path, problem)
            }
        })?;
        let (mut dependencies, mut lines) = (Vec::new(), Vec::new());
        for dependency in written.dependencies {
            let is_selector = |map: &serde_json::Map<_, _>| {
                map.keys().all(|key: &String| key.starts_with("sel("))
            };
            match &dependency {
                Value::Null => {}
                Value::String(_) => dependencies.push(dependency),
                Value::Object(map) if is_selector(map) => dependencies.push(dependency),
                Value::Object(map) if map.len() == 1 && map.contains_key("pip") => {
                    let section: Option<Vec<String>> = serde_json::from_value(map["pip"].clone())
                        .map_err(|error| {
                        Error::invalid(path, format!("under `pip:`, {error}"))
                    })?;
                    lines.extend(section.unwrap_or_default());
                }
                _ => return Err(Error::invalid(path, format!("{dependency} is not a package"))),
            }
        }
        // conda does the same.
        if !lines.is_empty() {
            dependencies.push("pip".into());
        }
        if dependencies.is_empty() {
            return Err(Error::invalid(path, "lists no packages under `dependencies:`"));
        }
        let mut specification = json!({"dependencies": dependencies});
        if let Some(channels) = written.channels {
            specification["channels"] = channels.iter().map(|it| submitter.expand(it)).collect();
        }
        let directory = files::parent(path);
        let pip = (!lines.is_empty())
            .then(|| Requirements::of_lines(&lines, directory, submitter, read).map(Box::new))
            .transpose()?;
        let variables = written.variables.unwrap_or_default();
        Ok(Self { specification, directory: directory.into(), pip, variables })
    }
}
