//! `[apps]`: the applications that this site declares, and the command for each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use smartgrid_proto::Launch;

/// By `NAME` or `NAME/VERSION`, in lower case.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Vec<String>>")]
pub(crate) struct Apps(BTreeMap<String, (String, Vec<String>)>);

impl TryFrom<BTreeMap<String, Vec<String>>> for Apps {
    type Error = String;

    /// If `NAME/VERSION` is the only version declared, `NAME` stands for it too.
    fn try_from(declared: BTreeMap<String, Vec<String>>) -> Result<Self, String> {
        let mut apps = BTreeMap::new();
        for (name, words) in declared {
            let Some((program, arguments)) = words.split_first().filter(|(it, _)| !it.is_empty())
            else {
                return Err(format!("the command of {name:?} is empty"));
            };
            if apps.insert(name.to_lowercase(), (program.clone(), arguments.to_vec())).is_some() {
                return Err(format!("{name:?} is declared twice; case does not count"));
            }
        }
        let bare = |name: &str| {
            name.rsplit_once('/').filter(|_| !name.contains("://")).map(|(bare, _)| bare.to_owned())
        };
        for name in BTreeSet::from_iter(apps.keys().filter_map(|name| bare(name))) {
            let versions = apps.iter().filter(|(other, _)| bare(other).as_ref() == Some(&name));
            match Vec::from_iter(versions.map(|(_, command)| command.clone()))[..] {
                _ if apps.contains_key(&name) => {}
                [ref only] => drop(apps.insert(name, only.clone())),
                _ => {
                    return Err(format!(
                        "{name:?} has several versions, so declare it without one too"
                    ));
                }
            }
        }
        Ok(Self(apps))
    }
}

impl Apps {
    pub(crate) fn names(&self) -> BTreeSet<String> {
        self.0.keys().cloned().collect()
    }

    /// Puts the site's command before the arguments of a task that names an application.
    pub(crate) fn resolve(&self, mut launch: Launch) -> Launch {
        let app = launch.work.action.needs.app.as_ref();
        if let Some((program, arguments)) = app.and_then(|app| self.0.get(&app.to_lowercase())) {
            let action = &mut Arc::make_mut(&mut launch.work).action;
            action.executable.clone_from(program);
            action.arguments.splice(..0, arguments.iter().cloned());
        }
        launch
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Result<Vec<String>, String> {
        let apps = toml::from_str::<Apps>(text).map_err(|error| error.message().to_owned())?;
        Ok(apps.names().into_iter().collect())
    }

    #[test]
    fn a_name_without_its_version_is_never_a_guess() {
        assert_eq!(names("'BLAST/2' = ['b']").unwrap(), ["blast", "blast/2"]);
        assert!(names("'a/1' = ['x']\n'a/2' = ['y']").unwrap_err().contains("several versions"));
        assert_eq!(names("'a/1' = ['x']\n'a/2' = ['y']\na = ['y']").unwrap().len(), 3);
        assert!(names("a = []").unwrap_err().contains("empty"));
        assert!(names("a = ['x']\nA = ['y']").unwrap_err().contains("twice"));
    }
}
