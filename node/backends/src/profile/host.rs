//! The environment in which a runtime or a launcher is looked up and started.

use std::collections::BTreeMap;
use std::path::Path;

use super::ProfileFault;
use crate::helper::program::is_executable;
use crate::{Allocation, software};

pub(super) type Variables = BTreeMap<String, String>;

/// What a runtime or a launcher needs of the variables around it. Others may hold secrets, or open a
/// container to the host, as a module's `APPTAINER_BIND` does.
const KEPT: [&str; 24] = [
    "APPTAINER_CACHEDIR",
    "APPTAINER_DOCKER_PASSWORD",
    "APPTAINER_DOCKER_USERNAME",
    "APPTAINER_TMPDIR",
    "CONTAINERS_REGISTRIES_CONF",
    "CONTAINERS_STORAGE_CONF",
    "DOCKER_CONFIG",
    "DOCKER_HOST",
    "HOME",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "LD_LIBRARY_PATH",
    "NO_PROXY",
    "PATH",
    "REGISTRY_AUTH_FILE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// A few of the batch job's variables, or else of the node's.
pub(super) fn for_runtime(allocation: Option<&Allocation>) -> Variables {
    let mut variables = for_launcher(allocation);
    variables.retain(|name, _| KEPT.contains(&name.as_str()));
    variables
}

/// All of the batch job's variables, by which a launcher finds its machines, or else a few of the
/// node's. It always has a `PATH` and a `HOME`.
pub(super) fn for_launcher(allocation: Option<&Allocation>) -> Variables {
    let own = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
    let mut variables: Variables = match allocation {
        Some(allocation) => allocation.environment.clone(),
        None => KEPT.into_iter().filter_map(own).collect(),
    };
    variables.entry("HOME".into()).or_insert_with(|| "/nonexistent".into());
    // A relative entry would be looked up wherever the program is started.
    let path = variables.get("PATH").map_or(software::PATH, String::as_str);
    let path: Vec<&str> = path.split(':').filter(|place| place.starts_with('/')).collect();
    variables.insert("PATH".into(), path.join(":"));
    variables
}

/// The full path of a program. Links stay, as launchers go by the name that they are called by.
pub(super) fn find(program: &str, environment: &Variables) -> Result<String, ProfileFault> {
    let path = environment.get("PATH").map_or("", String::as_str);
    let mut candidates = path.split(':').map(|place| Path::new(place).join(program));
    match candidates.find(|it| it.is_absolute() && is_executable(it)) {
        Some(found) => Ok(found.display().to_string()),
        None => Err(ProfileFault::Missing { program: program.into(), path: path.into() }),
    }
}

/// A path as a word of a command.
pub(super) fn word(path: &Path) -> std::io::Result<String> {
    let refuse = || std::io::Error::other(format!("{} is not UTF-8", path.display()));
    path.to_str().map(Into::into).ok_or_else(refuse)
}
