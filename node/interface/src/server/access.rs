//! Who is asking, and what they may do with a job.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use smartgrid_magate::Status;
use smartgrid_proto::{Hash, JobId, Right, Signed, SiteId, Warrant};

use super::Node;
use crate::api::{Code, Problem, WARRANT_HEADER};

#[derive(Debug, Clone, Copy)]
pub(super) enum Caller {
    Operator,
    Member(SiteId),
}

pub(super) async fn require_token(
    State(node): State<Arc<Node>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let header = request.headers().get(AUTHORIZATION);
    let token = header.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    // Hashes are compared, so the time that this takes tells nothing of the token.
    if token.map(Hash::of) != Some(Hash::of(node.token.as_bytes())) {
        return Err(Problem::new(Code::Unauthorized, "the request has no valid token")
            .hint("send `Authorization: Bearer` and the file `token` in the node's directory"));
    }
    request.extensions_mut().insert(Caller::Operator);
    Ok(next.run(request).await)
}

/// The job that a route names, which is at home here, and what its caller may do with it.
pub(super) struct Subject {
    pub(super) status: Status,
    caller: Caller,
    warrant: Option<Signed<Warrant>>,
}

impl FromRequestParts<Arc<Node>> for Subject {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, node: &Arc<Node>) -> Result<Self, Problem> {
        let Path(name) = Path::<String>::from_request_parts(parts, node).await?;
        let caller = *parts.extensions.get::<Caller>().expect("each way in names its caller");
        let status = match (name.as_str(), caller) {
            ("last", Caller::Operator) => {
                let mut newest =
                    node.handle.ask(|magate, store, _| magate.jobs(store, u64::MAX, 1)).await??;
                newest.pop().ok_or_else(|| {
                    Problem::new(Code::NotFound, "no job has been submitted at this node")
                })?
            }
            _ => {
                status(node, name.parse().map_err(|error| Problem::new(Code::Invalid, error))?)
                    .await?
            }
        };
        let warrant =
            parts.headers.get(WARRANT_HEADER).and_then(|value| value.to_str().ok()?.parse().ok());
        Ok(Self { status, caller, warrant })
    }
}

pub(super) async fn status(node: &Node, job: JobId) -> Result<Status, Problem> {
    let status = node.handle.ask(move |magate, store, _| magate.status(store, job)).await??;
    status.ok_or_else(|| {
        Problem::new(Code::NotFound, format!("there is no job {job}"))
            .hint("a home forgets a job some time after its end: see `keep` under [jobs]")
    })
}

impl Subject {
    pub(super) fn id(&self) -> JobId {
        self.status.id
    }

    pub(super) fn may(&self, right: Right) -> bool {
        let Caller::Member(bearer) = self.caller else { return true };
        self.warrant.as_ref().zip(self.status.owner).is_some_and(|(warrant, owner)| {
            **warrant == Warrant { job: self.id(), bearer, right } && warrant.is_signed_by(owner)
        })
    }

    pub(super) fn require(&self, right: Right) -> Result<(), Problem> {
        let act = match right {
            _ if self.may(right) => return Ok(()),
            Right::Read => "read the logs and files of",
            Right::Cancel => "cancel",
            Right::Retry => "retry",
        };
        let message = format!("only its owner and its home's operator may {act} job {}", self.id());
        Err(Problem::new(Code::Forbidden, message)
            .hint("if it is yours, copy ~/.config/smartgrid/key here from where you submitted it"))
    }
}
