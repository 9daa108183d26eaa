//! Tickets for downloads.
//!
//! A browser saves a file to disk as it comes only if it follows a link, and a link carries no
//! token. So a caller trades one request for a secret path, which makes that request in their name
//! once. Whatever a job wrote, the answer is an attachment that no browser will show.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Path;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use smartgrid_api::{DownloadRequest, DownloadView, PREFIX};
use smartgrid_proto::Hash;
use smartgrid_transport::random_hex;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::http::own_api::OwnApi;
use crate::http::{JsonArg, PathArg};
use crate::{ApiError, Result};

const LIFETIME: Duration = Duration::from_secs(60);
/// The most tickets that wait to be used. One more voids the oldest.
const MAX_TICKETS: usize = 1024;
const MAX_ROUTE: usize = 4096;
const MAX_NAME: usize = 255;

struct DownloadTicket {
    /// The hash of its secret.
    key: Hash,
    expires: Instant,
    uri: Uri,
    /// With the caller's credentials, which are checked only when the ticket is used.
    api: OwnApi,
    name: String,
}

#[derive(Clone, Default)]
pub(crate) struct Tickets {
    /// The oldest first.
    unused: Arc<Mutex<VecDeque<DownloadTicket>>>,
}

impl Tickets {
    async fn add(&self, ticket: DownloadTicket) {
        let mut tickets = self.unused.lock().await;
        if tickets.len() == MAX_TICKETS {
            tickets.pop_front();
        }
        tickets.push_back(ticket);
    }

    async fn take(&self, secret: &str, now: Instant) -> Option<DownloadTicket> {
        let (mut tickets, key) = (self.unused.lock().await, Hash::of(secret.as_bytes()));
        tickets.retain(|ticket| ticket.expires > now);
        let position = tickets.iter().position(|ticket| ticket.key == key)?;
        tickets.remove(position)
    }
}

pub(crate) async fn issue(
    Extension(tickets): Extension<Tickets>,
    api: OwnApi,
    request: JsonArg<DownloadRequest>,
) -> Result<Json<DownloadView>> {
    let Json(DownloadRequest { route, name }) = request?;
    let uri = download_route(&route).ok_or_else(|| {
        ApiError::invalid("the route is not /jobs/JOB/outputs or /jobs/JOB/file?…")
    })?;
    if !(1..=MAX_NAME).contains(&name.len()) {
        return Err(ApiError::invalid(format!("a name has 1 to {MAX_NAME} bytes")));
    }
    let secret = random_hex::<32>();
    let (key, expires) = (Hash::of(secret.as_bytes()), Instant::now() + LIFETIME);
    tickets.add(DownloadTicket { key, expires, uri, api, name }).await;
    let url = format!("{PREFIX}/downloads/{secret}");
    Ok(Json(DownloadView { url, expires_s: LIFETIME.as_secs() }))
}

fn download_route(route: &str) -> Option<Uri> {
    let uri: Uri = format!("{PREFIX}{route}").parse().ok().filter(|_| route.len() <= MAX_ROUTE)?;
    let names = Vec::from_iter(uri.path().strip_prefix(PREFIX)?.split('/'));
    matches!(names[..], ["", "jobs", _, "outputs" | "file"]).then_some(uri)
}

pub(crate) async fn redeem(
    Extension(tickets): Extension<Tickets>,
    secret: PathArg,
) -> Result<Response> {
    let Path(secret) = secret?;
    let ticket = tickets.take(&secret, Instant::now()).await.ok_or_else(|| {
        ApiError::not_found("this download has been used, or has expired").hint("ask for it again")
    })?;
    let answer = ticket.api.get(ticket.uri).await;

    // The answer may be another site's, so none of its headers but the length is passed on.
    let (answer, body) = answer.into_parts();
    let (kind, disposition) = match answer.status {
        StatusCode::OK => ("application/octet-stream", attachment(&ticket.name)),
        _ => ("application/json", "inline".to_owned()),
    };
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_DISPOSITION, &disposition),
        (CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    let length = answer.headers.get(CONTENT_LENGTH).map(|it| [(CONTENT_LENGTH, it.clone())]);
    Ok((answer.status, headers, length, body).into_response())
}

/// As in RFC 6266, with all but plain characters escaped.
fn attachment(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
    format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(name, ESCAPED))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_is_only_for_a_jobs_files() {
        for route in ["/jobs/last/outputs", "/jobs/abc-1/file?task=0&path=a%20b"] {
            assert!(download_route(route).is_some(), "{route}");
        }
        for route in ["/store", "x/jobs/a/file", "/jobs/a/logs", "/jobs/../../store/file", ""] {
            assert!(download_route(route).is_none(), "{route}");
        }
    }

    #[tokio::test]
    async fn a_ticket_works_once_and_only_in_time() {
        let (tickets, now) = (Tickets::default(), Instant::now());
        for secret in ["prompt", "late"] {
            let (key, expires) = (Hash::of(secret.as_bytes()), now + LIFETIME);
            let (uri, api, name) = Default::default();
            tickets.add(DownloadTicket { key, expires, uri, api, name }).await;
        }
        assert!(tickets.take("prompt", now).await.is_some());
        assert!(tickets.take("prompt", now).await.is_none());
        assert!(tickets.take("late", now + LIFETIME).await.is_none());
    }
}
