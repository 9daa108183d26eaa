//! Where an S3 service is, and the keys to it.

use std::path::PathBuf;
use std::{env, fmt, io};

use ini::{Ini, ParseOption};
use rusty_s3::Credentials;
use serde::Deserialize;

/// What is not set here is taken from where AWS's own tools take it: the `AWS_*` variables, and
/// then the files in `~/.aws`. No cloud's metadata service is asked.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct S3Settings {
    endpoint: Option<String>,
    region: Option<String>,
    access_key_id: Option<String>,
    secret_access_key: Option<String>,
}

impl fmt::Debug for S3Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3Settings").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}

/// Settings that are complete.
pub(super) struct Service {
    /// `None` for AWS itself.
    pub(super) endpoint: Option<String>,
    pub(super) region: String,
    /// Without these, only public buckets are open.
    pub(super) credentials: Option<Credentials>,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// One of the files in `~/.aws`, or the one that a variable names.
fn read(name: &str, moved_by: &str) -> io::Result<Ini> {
    let usual = || Some(env::home_dir()?.join(".aws").join(name));
    let path = variable(moved_by).map(PathBuf::from).or_else(usual).filter(|it| it.is_file());
    let Some(path) = path else { return Ok(Ini::new()) };
    let plain = ParseOption { enabled_quote: false, enabled_escape: false, ..Default::default() };
    Ini::load_from_file_opt(&path, plain)
        .map_err(|cause| io::Error::other(format!("cannot read {}: {cause}", path.display())))
}

impl S3Settings {
    pub(super) fn complete(&self) -> io::Result<Service> {
        let profile = variable("AWS_PROFILE").unwrap_or_else(|| "default".into());
        let (keys, config) = (
            read("credentials", "AWS_SHARED_CREDENTIALS_FILE")?,
            read("config", "AWS_CONFIG_FILE")?,
        );
        let in_files = |key: &str| {
            let sections = [(&keys, ""), (&config, "profile "), (&config, "")];
            let get = |(file, kind): (&Ini, &str)| {
                file.get_from(Some(format!("{kind}{profile}")), key).map(str::to_owned)
            };
            sections.into_iter().find_map(get)
        };
        let keys_in = |get: &dyn Fn(&str) -> Option<String>| {
            let (id, secret) = (get("aws_access_key_id")?, get("aws_secret_access_key")?);
            Some(match get("aws_session_token") {
                Some(token) => Credentials::new_with_token(id, secret, token),
                None => Credentials::new(id, secret),
            })
        };
        let credentials = match (&self.access_key_id, &self.secret_access_key) {
            (Some(id), Some(secret)) => Some(Credentials::new(id, secret)),
            (None, None) => {
                keys_in(&|key| variable(&key.to_uppercase())).or_else(|| keys_in(&in_files))
            }
            _ => {
                return Err(io::Error::other(
                    "`access_key_id` and `secret_access_key` go together",
                ));
            }
        };
        let first = |own: &Option<String>, variables: [&str; 2], key: &str| {
            own.clone()
                .or_else(|| variables.into_iter().find_map(variable))
                .or_else(|| in_files(key))
        };
        let region = first(&self.region, ["AWS_REGION", "AWS_DEFAULT_REGION"], "region");
        Ok(Service {
            endpoint: first(
                &self.endpoint,
                ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"],
                "endpoint_url",
            ),
            region: region.unwrap_or_else(|| "us-east-1".into()),
            credentials,
        })
    }
}
