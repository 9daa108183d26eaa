//! Container images, and which of them a site allows.

use std::str::FromStr;

use crate::ParseError;
use crate::text::{checked_string, is_word};

/// The name of an image in a registry: `[HOST[:PORT]/]NAME[:TAG][@DIGEST]`.
///
/// No runtime can take it for an option, or for a file or directory of its host.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image(String);

/// What Podman and Apptainer read before a colon as a place other than a registry.
const TRANSPORTS: [&str; 14] = [
    "atomic",
    "containers-storage",
    "dir",
    "docker-archive",
    "docker-daemon",
    "file",
    "instance",
    "oci",
    "oci-archive",
    "oras",
    "ostree",
    "shub",
    "sif",
    "tarball",
];

impl Image {
    /// Whether it names its content. A tag can come to mean another image.
    pub fn is_pinned(&self) -> bool {
        self.0.contains('@')
    }

    /// Whether it is the image that a pattern names, or begins as one that ends in `*`.
    pub fn matches(&self, pattern: &str) -> bool {
        pattern.strip_suffix('*').map_or(self.0 == pattern, |start| self.0.starts_with(start))
    }
}

impl FromStr for Image {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is_valid = text.len() <= 400
            && text.split(['/', ':', '@']).all(is_word)
            && text.split_once(':').is_none_or(|(start, _)| !TRANSPORTS.contains(&start));
        let expected = "the name of an image, such as docker.io/library/python:3.12";
        is_valid.then(|| Self(text.to_owned())).ok_or_else(|| ParseError::new(text, expected))
    }
}

checked_string!(Image);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_never_an_option_or_a_path() {
        for text in ["alpine", "lab.example:5000/team/tool:1.2", "python@sha256:0af3"] {
            assert!(text.parse::<Image>().is_ok(), "{text}");
        }
        for text in
            ["", "--privileged", "/etc/x.sif", "a/../b", "dir:etc", "docker://a", "a b", "a,b"]
        {
            assert!(text.parse::<Image>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_pattern_is_a_whole_name_or_its_start() {
        let image: Image = "lab.example/team/tool:1".parse().unwrap();
        assert!(
            ["*", "lab.example/*", "lab.example/team/tool:1"].iter().all(|it| image.matches(it))
        );
        assert!(!["lab.example/team/tool", "team/*", ""].iter().any(|it| image.matches(it)));
    }
}
