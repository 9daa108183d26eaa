//! The list of jobs, with its filters and pages.

use std::time::SystemTime;

use axum::Json;
use axum::extract::{OriginalUri, Query};
use axum::http::Uri;
use axum::http::header::LINK;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use smartgrid_api::{JobQuery, JobView, MAX_PAGE};
use smartgrid_magate::{Among, Status};
use smartgrid_proto::{HomeTag, JobId, JobState, Timestamp};

use super::view::job_view;
use crate::http::{Caller, NodeState, QueryArg, page_size};
use crate::{ApiError, Node, Result};

/// The most jobs that one request looks at, however few of them match.
const MAX_EXAMINED: usize = 25 * MAX_PAGE;

/// The newest jobs that match, oldest first. A `Link` header leads on, unless there are no more.
pub(crate) async fn list(
    node: NodeState,
    caller: Caller,
    OriginalUri(uri): OriginalUri,
    options: QueryArg<JobQuery>,
) -> Result<Paged<JobView>> {
    let Query(mut query) = options?;
    query.name = query.name.map(|name| name.to_lowercase());
    let since = query.since.as_ref().map(|it| Timestamp::from(SystemTime::now()).parse_before(it));
    let since = since.transpose().map_err(ApiError::invalid)?;
    let (found, next) = Filter { caller, query, since }.find(&node).await?;
    let views = Vec::from_iter(found.iter().rev().map(|status| job_view(status, None, true)));
    Ok(Paged { items: views, next: next.map(|next| link(&uri, next)) })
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
