//! Fetching the inputs that a job names by URL. Only the submitting command does that: no site
//! ever sees the URL.

use std::fs::File;
use std::io::{self, Read, Seek};

use smartgrid_formats::tes::Location;
use smartgrid_transport::{S3, S3Settings, download_settings};

use crate::{Failure, Result};

/// The content, in a file without a name.
pub(super) async fn download(url: &str) -> Result<File> {
    let wanted = url.to_owned();
    let fetched = tokio::task::spawn_blocking(move || fetch(&wanted)).await;
    let fetched = fetched.unwrap_or_else(|error| Err(error.into()));
    fetched.map_err(|cause| {
        Failure::bad_input(format!("cannot fetch {}: {cause}", without_secrets(url)))
    })
}

fn fetch(url: &str) -> io::Result<File> {
    let mut content = match url.parse().map_err(io::Error::other)? {
        Location::S3(path) => open_object(&path)?,
        _ => open_page(url).map_err(ureq::Error::into_io)?,
    };
    let mut file = tempfile::tempfile()?;
    io::copy(&mut content, &mut file)?;
    file.rewind()?;
    Ok(file)
}

fn open_object(path: &str) -> io::Result<Box<dyn Read>> {
    let s3 = S3::new(&S3Settings::default())?;
    match s3.get(path) {
        Err(error)
            if error.kind() == io::ErrorKind::NotFound
                && s3.list(path, 0).is_ok_and(|keys| !keys.is_empty()) =>
        {
            Err(io::Error::other("it is a directory; name the objects in it"))
        }
        content => Ok(Box::new(content?)),
    }
}

fn open_page(url: &str) -> Result<Box<dyn Read>, ureq::Error> {
    let is_secure = url.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("https:"));
    let settings = download_settings().https_only(is_secure);
    Ok(Box::new(settings.build().new_agent().get(url).call()?.into_body().into_reader()))
}

/// Leaves out a password and a query, which is often a token.
fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", host.rsplit('@').next().unwrap_or_default())
}
