//! Fetching the inputs that a job names by URL. Only the submitting command does that: no site
//! ever sees the URL.

use std::fs::File;
use std::io::{self, Seek};

use smartgrid_transport::download_settings;

use crate::{Failure, Result};

/// The content, in a file without a name.
pub(super) async fn download(url: &str) -> Result<File> {
    let wanted = url.to_owned();
    let fetched = tokio::task::spawn_blocking(move || fetch(&wanted)).await;
    let fetched = fetched.unwrap_or_else(|error| Err(io::Error::from(error).into()));
    fetched.map_err(|cause| {
        Failure::bad_input(format!("cannot fetch {}: {cause}", without_secrets(url)))
    })
}

fn fetch(url: &str) -> Result<File, ureq::Error> {
    let is_secure = url.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("https:"));
    let settings = download_settings().https_only(is_secure);
    let mut answer = settings.build().new_agent().get(url).call()?;
    let mut file = tempfile::tempfile()?;
    io::copy(&mut answer.body_mut().as_reader(), &mut file)?;
    file.rewind()?;
    Ok(file)
}

/// Leaves out a password and a query, which is often a token.
fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", host.rsplit('@').next().unwrap_or_default())
}
