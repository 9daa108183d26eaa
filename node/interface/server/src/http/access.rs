//! Who is asking, and what they may do with a job.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Request};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{Extensions, HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use smartgrid_api::{Code, JobView, WARRANT_HEADER};
use smartgrid_magate::{Among, Custody, Status};
use smartgrid_proto::{Hash, HomeTag, JobId, Right, Signed, SiteId, UserName, Warrant};

use super::NodeState;
use super::error::{no_such_job, not_at_home};
use crate::jobs::view::job_view;
use crate::scheduler::jobs::LocalCopy;
use crate::{ApiError, Node, Result};

/// Tells a job's home that a member asks for one of its users, who may see only their own jobs.
const OWNER_ONLY_HEADER: &str = "smartgrid-owner-only";

/// Tells it that the one who asks has submitted the job, at that member.
const SUBMITTER_HEADER: &str = "smartgrid-submitter";

/// Who has sent a request. Each listener puts one among the request's extensions.
#[derive(Debug, Clone)]
pub(crate) enum Caller {
    Operator,
    User(UserName),
    Member(SiteId),
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(&parts.extensions).clone())
    }
}

impl Caller {
    pub(super) fn of(request: &Extensions) -> &Self {
        request.get().expect("each listener names its caller")
    }

    pub(crate) fn user(&self) -> Option<&UserName> {
        if let Self::User(name) = self { Some(name) } else { None }
    }

    /// Whether a job at this node is there for them at all.
    pub(crate) fn sees(&self, job: &Status, node: HomeTag) -> bool {
        self.user().is_none_or(|name| job.user_at(node) == Some(name))
    }

    /// Whether they themselves have submitted a job, at this node.
    fn has_submitted(&self, job: &Status, node: HomeTag) -> bool {
        job.id.home == node && job.user_at(node) == self.user()
    }

    /// The jobs that they can list.
    pub(crate) fn jobs(&self) -> Among {
        self.user().cloned().map_or(Among::All, Among::User)
    }
}

/// Lets in the operator and the users. An answer ends when its token does.
pub(crate) async fn require_token(
    node: NodeState,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    // Only hashes are compared, so the time that this takes tells nothing of any token.
    let hash = Hash::of(bearer_token(request.headers())?.as_bytes());
    if hash == Hash::of(node.token.as_bytes()) {
        request.extensions_mut().insert(Caller::Operator);
        return Ok(next.run(request).await);
    }
    let token = node.tokens.find(hash)?;
    request.extensions_mut().insert(Caller::User(token.user().clone()));
    request.extensions_mut().insert(token.clone());
    token.guard(next.run(request)).await
}

fn bearer_token(headers: &HeaderMap) -> Result<&str> {
    let parts = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
    let token = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    token.map(|(_, token)| token.trim()).ok_or_else(|| {
        ApiError::new(Code::Unauthorized, "the request has no token").hint(
            "send `Authorization: Bearer TOKEN`; the operator makes one with `smartgrid token create USER`",
        )
    })
}

/// Goes inside [`require_token`].
pub(crate) async fn require_operator(request: Request, next: Next) -> Result<Response> {
    match request.extensions().get() {
        Some(Caller::Operator) => Ok(next.run(request).await),
        _ => Err(ApiError::forbidden("only the node's operator may do that")
            .hint("the operator's token is the file `token` in the node's directory, which commands there use unless SMARTGRID_TOKEN is set")),
    }
}

/// The job that a request names, and the headers with which that is passed on to its home. The
/// warrant goes along; the token must not. The home takes this node's word for whom it has let in
/// if the job was accepted here.
pub(crate) async fn for_home(
    node: &Node,
    request: &Parts,
    name: &str,
) -> Result<(JobId, HeaderMap)> {
    let caller = Caller::of(&request.extensions);
    let (job, found) = find(node, name, caller).await?;
    let (mut headers, warrant) = (HeaderMap::new(), request.headers.get(WARRANT_HEADER));
    if found.status.as_ref().is_some_and(|it| caller.has_submitted(it, node.id().tag())) {
        headers.insert(SUBMITTER_HEADER, HeaderValue::from_static("1"));
    }
    if caller.user().is_some() && !found.status.is_some_and(|it| caller.sees(&it, node.id().tag()))
    {
        warrant.ok_or_else(|| no_such_job(job))?;
        headers.insert(OWNER_ONLY_HEADER, HeaderValue::from_static("1"));
    }
    if let Some(warrant) = warrant {
        headers.insert(WARRANT_HEADER, warrant.clone());
    }
    Ok((job, headers))
}

/// Among a request's extensions: its job's home is out of reach, so a keeper's copy will do.
#[derive(Debug, Clone, Copy)]
pub(crate) struct AnyCopy;

async fn find(node: &Node, name: &str, caller: &Caller) -> Result<(JobId, LocalCopy)> {
    let job = match (name, caller) {
        ("last", Caller::Operator | Caller::User(_)) => newest(node, caller).await?.id,
        _ => name
            .parse()
            .map_err(|error| ApiError::invalid(error).hint("name a job by its id, or as `last`"))?,
    };
    Ok((job, node.scheduler.local_copy(job).await?))
}

/// The job that a route names, which is at home here, and what its caller may do with it.
pub(crate) struct RequestedJob {
    pub(crate) status: Status,
    pub(crate) custody: Option<Custody>,
    /// Whether this node is its home, and not a keeper that stands in.
    pub(crate) is_here: bool,
    /// Whether the caller is the operator, or the user who submitted it.
    may_do_all: bool,
    /// Whether the caller has submitted it.
    is_submitter: bool,
    /// What its owner has warranted.
    warranted: Option<Right>,
}

impl FromRequestParts<Arc<Node>> for RequestedJob {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, node: &Arc<Node>) -> Result<Self> {
        let Path(name) = Path::<String>::from_request_parts(parts, node).await?;
        let caller = Caller::of(&parts.extensions);
        let (job, LocalCopy { status, custody, is_here }) = find(node, &name, caller).await?;
        if !is_here && parts.extensions.get::<AnyCopy>().is_none() {
            return Err(not_at_home(job));
        }
        let status = status.ok_or_else(|| no_such_job(job))?;
        let (bearer, may_do_all, is_owner_only) = match *caller {
            Caller::Member(site) => {
                let is_owner_only = parts.headers.contains_key(OWNER_ONLY_HEADER);
                let is_origin = custody.as_ref().is_some_and(|it| it.origin == site);
                (site, is_origin && !is_owner_only, is_owner_only)
            }
            _ => (node.id(), caller.sees(&status, node.id().tag()), true),
        };
        let is_submitter = match caller {
            Caller::Member(_) => may_do_all && parts.headers.contains_key(SUBMITTER_HEADER),
            _ => caller.has_submitted(&status, node.id().tag()),
        };
        let warranted = warranted(&parts.headers, &status, bearer);
        if is_owner_only && !may_do_all && warranted.is_none() {
            return Err(no_such_job(status.id));
        }
        Ok(Self { status, custody, is_here, may_do_all, is_submitter, warranted })
    }
}

fn warranted(headers: &HeaderMap, job: &Status, bearer: SiteId) -> Option<Right> {
    let warrant: Signed<Warrant> = headers.get(WARRANT_HEADER)?.to_str().ok()?.parse().ok()?;
    let is_valid =
        (warrant.job, warrant.bearer) == (job.id, bearer) && warrant.is_signed_by(job.owner?);
    is_valid.then_some(warrant.right)
}

async fn newest(node: &Node, caller: &Caller) -> Result<Status> {
    node.scheduler.jobs(caller.jobs(), u64::MAX, 1).await?.pop().ok_or_else(|| {
        let by = caller.user().map(|name| format!(" by {name}")).unwrap_or_default();
        ApiError::not_found(format!("no job has been submitted at this node{by}"))
            .hint("submit one, or name another home's job by its id")
    })
}

impl RequestedJob {
    pub(crate) fn id(&self) -> JobId {
        self.status.id
    }

    /// The caller's view of the job, with this status.
    pub(crate) fn view(&self, status: &Status) -> JobView {
        job_view(status, self.custody.as_ref(), self.may(Right::Read))
    }

    pub(crate) fn may(&self, right: Right) -> bool {
        self.warranted == Some(right)
            || if right == Right::Enter { self.is_submitter } else { self.may_do_all }
    }

    pub(crate) fn require(&self, right: Right) -> Result<()> {
        let act = match right {
            _ if self.may(right) => return Ok(()),
            Right::Read => "read the logs and files of",
            Right::Cancel => "cancel",
            Right::Retry => "retry",
            Right::Update => "change",
            Right::Delete => "delete",
            Right::Enter => "enter the tasks of",
        };
        let or = if right == Right::Enter { "" } else { " and its home's operator" };
        let message = format!("only its owner{or} may {act} job {}", self.id());
        Err(ApiError::forbidden(message)
            .hint("if it is yours, copy ~/.config/smartgrid/key here from where you submitted it"))
    }
}
