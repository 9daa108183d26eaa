//! The list of jobs, with its filters and pages.

use std::time::SystemTime;

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{OriginalUri, Query, Request};
use axum::http::Uri;
use axum::http::header::LINK;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use smartgrid_api::{JobQuery, JobView, MAX_PAGE};
use smartgrid_datastore::meet::Site;
use smartgrid_magate::{Among, Status};
use smartgrid_proto::{HomeTag, JobId, JobState, SiteId, Timestamp};

use super::view::job_view;
use crate::http::forward::exchange;
use crate::http::{Caller, NodeState, QueryArg, page_size};
use crate::{ApiError, Node, Result};

/// The most jobs that one request looks at, however few of them match.
const MAX_EXAMINED: usize = 25 * MAX_PAGE;
/// The most bytes in another site's page.
const MAX_ANSWER: usize = 16 << 20;

/// The newest jobs that match, oldest first. A `Link` header leads on, unless there are no more.
pub(crate) async fn list(
    node: NodeState,
    caller: Caller,
    OriginalUri(uri): OriginalUri,
    options: QueryArg<JobQuery>,
) -> Result<Paged<JobView>> {
    let Query(mut query) = options?;
    if let Caller::Member(site) = caller {
        of_the_group(&node, site).await?;
    } else if let Some(site) = query.site.filter(|&it| it != node.id()) {
        return match caller {
            Caller::Operator => ask(&node, &of_the_group(&node, site).await?, uri).await,
            _ => Err(ApiError::forbidden("only the operator may list another site's jobs")),
        };
    }
    query.name = query.name.map(|name| name.to_lowercase());
    let since = query.since.as_ref().map(|it| Timestamp::from(SystemTime::now()).parse_before(it));
    let since = since.transpose().map_err(ApiError::invalid)?;
    let (found, next) = Filter { caller, query, since }.find(&node).await?;
    let views = Vec::from_iter(found.iter().rev().map(|status| job_view(status, None, true)));
    Ok(Paged { items: views, next: next.map(|next| link(&uri, next)) })
}

async fn of_the_group(node: &Node, site: SiteId) -> Result<Site> {
    let sites = node.scheduler.sites().await?;
    let found =
        sites.iter().find(|it| it.advert.site() == site && it.advert.is_with(&sites[0].advert));
    found.cloned().ok_or_else(|| ApiError::forbidden("the two sites are not in one group"))
}

/// Passes the request on to another site.
async fn ask(node: &Node, site: &Site, uri: Uri) -> Result<Paged<JobView>> {
    let mut request = Request::new(Body::empty());
    *request.uri_mut() = uri;
    let page = async {
        let (head, body) = exchange(node, site, request).await?.into_parts();
        let body = to_bytes(body, MAX_ANSWER).await.map_err(|it| it.to_string())?;
        let items = serde_json::from_slice(&body).map_err(|_| head.status.to_string())?;
        let next = head.headers.get(LINK).and_then(|it| it.to_str().ok()).map(str::to_owned);
        Ok(Paged { items, next })
    };
    page.await.map_err(|cause: String| {
        ApiError::unavailable(format!(
            "site {} does not list its jobs: {cause}",
            site.advert.name()
        ))
    })
}

/// A list, with the `Link` header that leads to its next page.
pub(crate) struct Paged<T> {
    items: Vec<T>,
    next: Option<String>,
}

impl<T: Serialize> IntoResponse for Paged<T> {
    fn into_response(self) -> Response {
        (self.next.map(|link| [(LINK, link)]), Json(self.items)).into_response()
    }
}

struct Filter {
    caller: Caller,
    /// Its `name` is in lower case.
    query: JobQuery,
    since: Option<Timestamp>,
}

impl Filter {
    /// The smallest set that has an index and holds all that match.
    fn among(&self) -> Among {
        let is_open = |state: &JobState| matches!(state, JobState::Waiting | JobState::Running);
        let JobQuery { state: states, user, .. } = &self.query;
        match self.caller.user().or(user.as_ref()) {
            Some(user) => Among::User(user.clone()),
            None if !states.is_empty() && states.iter().all(is_open) => Among::Open,
            None => Among::All,
        }
    }

    fn matches(&self, job: &Status, node: HomeTag) -> bool {
        let JobQuery { state: states, user, name, .. } = &self.query;
        self.caller.sees(job, node)
            && (states.is_empty() || states.contains(&job.state()))
            && self.since.is_none_or(|since| job.submitted >= since)
            && user.as_ref().is_none_or(|user| job.user_at(node) == Some(user))
            && name.as_ref().is_none_or(|name| job.title.to_lowercase().contains(name))
    }

    /// The jobs that match, newest first, and the job before which there may be more. The event
    /// loop is asked for a page at a time, so that it is never held up.
    async fn find(&self, node: &Node) -> Result<(Vec<Status>, Option<JobId>)> {
        let (mut before, limit) = (self.query.before, page_size(self.query.limit));
        let (mut found, mut examined, mut size) = (Vec::new(), 0, limit);
        while found.len() < limit && examined < MAX_EXAMINED {
            let below = before.map_or(u64::MAX, |job| job.number);
            let page = node.scheduler.jobs(self.among(), below, size).await?;
            let is_last = page.len() < size;
            for job in page.into_iter().rev() {
                if found.len() == limit {
                    return Ok((found, before));
                }
                before = Some(job.id);
                found.extend(self.matches(&job, node.id().tag()).then_some(job));
            }
            if is_last {
                return Ok((found, None));
            }
            (examined, size) = (examined + size, MAX_PAGE);
        }
        Ok((found, before))
    }
}

/// The same request, for the jobs before this one.
fn link(uri: &Uri, before: JobId) -> String {
    let kept = uri.query().unwrap_or_default().split_terminator('&');
    let kept = kept.filter(|pair| !pair.starts_with("before=")).map(|pair| format!("{pair}&"));
    format!("<{}?{}before={before}>; rel=\"next\"", uri.path(), String::from_iter(kept))
}
