//! The URLs of inputs and outputs.

use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::input::split_scheme;

/// What a URL names. Reading one does not allow it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    /// A `file:` URL, decoded, or a bare path as it is.
    File(PathBuf),
    /// An `http:` or `https:` URL.
    Web(String),
    /// An `s3:` URL's bucket, and its key after a `/`. As in AWS's own tools, that is not decoded.
    S3(String),
    /// A URL of any other scheme.
    Other(String),
}

impl FromStr for Location {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = split_scheme(text).filter(|(_, rest)| rest.starts_with('/'));
        let path = match url.map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest)) {
            None => text.into(),
            Some((scheme, rest)) if scheme == "file" => {
                let path =
                    rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
                if !path.starts_with('/') {
                    return Err("a file: URL names no host, so it begins file:///");
                }
                percent_decode_str(path).decode_utf8().map_err(|_| "its path is not UTF-8")?
            }
            Some((scheme, _)) if scheme == "http" || scheme == "https" => {
                return Ok(Self::Web(text.into()));
            }
            Some((scheme, rest)) if scheme == "s3" => {
                let path = rest.strip_prefix("//").unwrap_or_default().trim_end_matches('/');
                return match path.split('/').any(|name| matches!(name, "" | "." | "..")) {
                    true => Err("it must be s3://BUCKET/KEY, without `//`, `.` or `..` in the key"),
                    false => Ok(Self::S3(path.into())),
                };
            }
            Some(_) => return Ok(Self::Other(text.into())),
        };
        match path.is_empty() || path.contains('\0') {
            true => Err("it names no file"),
            false => Ok(Self::File((*path).into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_url_is_decoded() {
        for url in ["file:///a%20b", "FILE://localhost/a b", "file:/a%20b", "/a b"] {
            assert_eq!(url.parse(), Ok(Location::File("/a b".into())), "{url}");
        }
        assert_eq!("/a%20b:/c".parse(), Ok(Location::File("/a%20b:/c".into())));
        for url in
            ["", "file://host/a", "file://localhost.example/a", "file:///a%00", "file:///%ff"]
        {
            assert!(url.parse::<Location>().is_err(), "{url}");
        }
    }
}
