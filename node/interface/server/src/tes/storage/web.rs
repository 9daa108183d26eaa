//! Inputs on web servers.

use std::io::{self, Read};

use percent_encoding::percent_decode_str;
use smartgrid_transport::download_settings;
use ureq::http::header::LOCATION;
use url::Url;

const MAX_REDIRECTS: usize = 10;

pub(super) fn prefix(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| error.to_string())?;
    match url.authority().contains('@') || url.query().or(url.fragment()).is_some() {
        true => Err("it can have no user, query or fragment".into()),
        false => Ok(url),
    }
}

/// Parsing has resolved the plain `..` and `%2e%2e`. Servers know further ways to spell them.
pub(super) fn check(url: &Url, allowed: &[Url]) -> Result<(), String> {
    let may_escape = |name: &str| {
        let name = percent_decode_str(name).decode_utf8_lossy().to_lowercase();
        name.starts_with("..")
            || ["/", "\\", "\0", "%2e", "%2f", "%5c", "%25"].iter().any(|it| name.contains(it))
    };
    let holds = |prefix: &Url| {
        let rest = url.path().strip_prefix(prefix.path().trim_end_matches('/'));
        let is_below = |rest: &str| {
            (rest.is_empty() || rest.starts_with('/')) && !rest.split('/').any(may_escape)
        };
        prefix.origin() == url.origin()
            && prefix.scheme() == url.scheme()
            && rest.is_some_and(is_below)
    };
    if allowed.iter().any(holds) {
        return Ok(());
    }
    let origin = url.origin().ascii_serialization();
    Err(format!("{origin}{} is under no prefix that this node may read", url.path()))
}

/// Follows redirects for as long as they are allowed.
pub(super) fn get(url: &Url, allowed: &[Url]) -> io::Result<impl Read + use<>> {
    let (agent, mut url) = (download_settings().max_redirects(0).build().new_agent(), url.clone());
    for _ in 0..=MAX_REDIRECTS {
        let answer = agent.get(url.as_str()).call().map_err(ureq::Error::into_io)?;
        if answer.status().is_success() {
            return Ok(answer.into_body().into_reader());
        }
        let next = answer.headers().get(LOCATION).and_then(|it| url.join(it.to_str().ok()?).ok());
        url = next.ok_or_else(|| io::Error::other(format!("http status: {}", answer.status())))?;
        check(&url, allowed).map_err(|why| io::Error::other(format!("it redirects, and {why}")))?;
    }
    Err(io::Error::other(format!("it redirects more than {MAX_REDIRECTS} times")))
}
