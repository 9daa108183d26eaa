//! Where a container sees its task's files.

use std::collections::BTreeSet;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::within;
use super::{Result, ValidationError, limits};
use crate::text::checked_string;
use crate::{ParseError, RelPath};

/// An absolute path inside a container, without `..`. It is never a template.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ContainerPath(String);

impl ContainerPath {
    /// The same names, from the task's directory. The root has none.
    pub fn relative(&self) -> Option<RelPath> {
        self.0[1..].parse().ok()
    }

    /// Whether it is that path, or lies below it.
    pub fn starts_with(&self, other: &Self) -> bool {
        std::path::Path::new(&self.0).starts_with(&other.0)
    }
}

impl From<&RelPath> for ContainerPath {
    fn from(path: &RelPath) -> Self {
        Self(format!("/{path}"))
    }
}

impl FromStr for ContainerPath {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected = "an absolute path of up to 1,024 bytes, without `..`";
        let below = match text.strip_prefix('/').map(|rest| rest.trim_start_matches('/')) {
            Some("") => return Ok(Self("/".into())),
            below => below.and_then(|below| below.parse::<RelPath>().ok()),
        };
        below.as_ref().map(Self::from).ok_or_else(|| ParseError::new(text, expected))
    }
}

checked_string!(ContainerPath);

/// The world of a task that finds its files at absolute paths of its own choosing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Layout {
    /// At `/a/b` the container sees `a/b` of the task's directory, which is made a directory
    /// unless it is among the inputs. So a job cannot name anything else of the site's.
    #[schemars(length(max = limits::MOUNTS))]
    pub mounts: BTreeSet<ContainerPath>,
    /// Where the program starts, if not where its image says.
    pub workdir: Option<ContainerPath>,
}

impl Layout {
    /// Where such a container has the task's directory, its home and its temporary files.
    pub const OWN: &str = "/.smartgrid";

    /// The mounts that lie within no other.
    pub fn outermost(&self) -> impl Iterator<Item = &ContainerPath> {
        let is_mounted = |above: &str| self.mounts.contains(&ContainerPath(format!("/{above}")));
        let is_outermost = move |path: RelPath| !path.ancestors().any(is_mounted);
        self.mounts.iter().filter(move |mount| mount.relative().is_some_and(is_outermost))
    }

    pub(super) fn validate(&self) -> Result<()> {
        const RESERVED: [&str; 4] = ["/dev", "/proc", "/sys", Layout::OWN];
        let is_refused = |ContainerPath(path): &&ContainerPath| {
            path == "/"
                || path.contains(char::is_control)
                || RESERVED.iter().any(|it| std::path::Path::new(path).starts_with(it))
        };
        match self.mounts.iter().find(is_refused) {
            Some(path) => Err(ValidationError::Unmountable(path.clone())),
            None => within("paths to mount", self.mounts.len(), limits::MOUNTS),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(mounts: &[&str]) -> Layout {
        Layout { mounts: mounts.iter().map(|it| it.parse().unwrap()).collect(), workdir: None }
    }

    #[test]
    fn a_path_stands_for_one_inside_the_task_s_directory() {
        let path: ContainerPath = "//data/./in/".parse().unwrap();
        assert_eq!((path.as_str(), path.relative()), ("/data/in", "data/in".parse().ok()));
        for text in ["", "data", "/..", "/data/../../etc", "/a\0"] {
            assert!(text.parse::<ContainerPath>().is_err(), "{text}");
        }
    }

    #[test]
    fn what_a_runtime_relies_on_cannot_be_covered() {
        assert_eq!(layout(&["/devices", "/etc/tool.conf"]).validate(), Ok(()));
        for path in ["/", "/proc", "/dev/null", "/sys/fs", "/.smartgrid/home", "/a\nb"] {
            assert!(layout(&[path]).validate().is_err(), "{path}");
        }
    }

    #[test]
    fn a_mount_within_another_is_not_outermost() {
        let layout = layout(&["/a", "/a-b", "/a/b/c", "/d/e"]);
        let outermost = Vec::from_iter(layout.outermost().map(ContainerPath::as_str));
        assert_eq!(outermost, ["/a", "/a-b", "/d/e"]);
    }
}
