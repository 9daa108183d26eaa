//! Every failure of a request becomes a [`Problem`].

use std::io;

use axum::Json;
use axum::extract::rejection::{BytesRejection, JsonRejection, PathRejection, QueryRejection};
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use smartgrid_api::{Code, Problem};
use smartgrid_datastore::StoreError;
use smartgrid_magate::Refused;
use smartgrid_proto::{JobId, RelPath};
use tokio::task::JoinError;

use crate::Stopping;

const SEE_DOCUMENT: &str = "GET /api/v1/openapi.json describes every route";
const MAKE_ROOM: &str = "make room on it, or submit at another node; it resumes by itself";

/// A [`Problem`] that the server's own errors convert to, and that can be sent as an answer.
#[derive(Debug, Clone)]
pub(crate) struct ApiError(pub(crate) Problem);

impl ApiError {
    pub(crate) fn new(code: Code, message: impl ToString) -> Self {
        Self(Problem::new(code, message))
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(Code::Invalid, message)
    }

    pub(crate) fn not_found(message: impl ToString) -> Self {
        Self::new(Code::NotFound, message)
    }

    pub(crate) fn forbidden(message: impl ToString) -> Self {
        Self::new(Code::Forbidden, message)
    }

    pub(crate) fn unavailable(message: impl ToString) -> Self {
        Self::new(Code::Unavailable, message)
    }

    pub(crate) fn hint(self, hint: &str) -> Self {
        Self(self.0.hint(hint))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = match self.0.code {
            Code::Invalid => StatusCode::BAD_REQUEST,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::HomeUnreachable => StatusCode::BAD_GATEWAY,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::Damaged | Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let challenge =
            (self.0.code == Code::Unauthorized).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, Json(self.0)).into_response()
    }
}

impl From<Stopping> for ApiError {
    fn from(_: Stopping) -> Self {
        Self::unavailable("the node is stopping")
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::new(Code::Internal, error)
    }
}

impl From<io::Error> for ApiError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Refused::DiskFull.into(),
            _ => Self::new(Code::Internal, format!("the node's file store failed: {error}")),
        }
    }
}

impl From<JoinError> for ApiError {
    fn from(error: JoinError) -> Self {
        io::Error::from(error).into()
    }
}

/// Once an answer has begun, all that a problem can do is break its stream.
impl From<ApiError> for io::Error {
    fn from(problem: ApiError) -> Self {
        Self::other(problem.0.message)
    }
}

impl From<Refused> for ApiError {
    fn from(refused: Refused) -> Self {
        match refused {
            Refused::NoSuchJob(_) => Self::invalid(refused)
                .hint("a user's job can wait only for jobs that they have submitted at this node"),
            Refused::Feature(_) | Refused::Invalid(_) | Refused::Bound => Self::invalid(refused),
            Refused::Ended(_) => Self::invalid(refused)
                .hint("`smartgrid retry` and `smartgrid rerun` take new settings for an ended job"),
            Refused::Open(job) => {
                Self::invalid(refused).hint(&format!("stop it first: smartgrid cancel {job}"))
            }
            Refused::NotAnInterface => Self::forbidden(refused)
                .hint("submit at another node, or set `interface = true` under [roles]"),
            Refused::TooVaried(_) => Self::invalid(refused)
                .hint("round `memory`, `disk` and `time` up, so that steps ask for the same"),
            Refused::TooManyJobs | Refused::TooManyQueues | Refused::TooMuchMemory => {
                Self::unavailable(refused).hint("wait for some to end, or cancel some")
            }
            Refused::TooManyKept => Self::unavailable(refused).hint(
                "use --array, delete jobs with `smartgrid rm`, or set `retention` under [jobs]",
            ),
            Refused::NoKeepers(_) => Self::invalid(refused)
                .hint("name other sites with --keeper, or do without keepers: --no-replicate"),
            Refused::Twin(_) => Self::unavailable(refused).hint("stop one of the two nodes"),
            Refused::DiskFull => Self::unavailable(refused).hint(MAKE_ROOM),
            Refused::Store(error) => error.into(),
        }
    }
}

pub(crate) async fn no_such_route(uri: Uri) -> ApiError {
    ApiError::not_found(format!("there is no route {}", uri.path())).hint(SEE_DOCUMENT)
}

pub(crate) async fn no_such_method(method: Method) -> ApiError {
    ApiError::new(Code::MethodNotAllowed, format!("this route does not take {method}"))
}

/// A request that an extractor has turned down.
fn rejected(status: StatusCode, reason: String) -> ApiError {
    match status {
        StatusCode::PAYLOAD_TOO_LARGE => {
            ApiError::new(Code::TooLarge, "the request's body is longer than this route takes")
        }
        StatusCode::UNSUPPORTED_MEDIA_TYPE => ApiError::invalid("the body must be JSON")
            .hint("send `Content-Type: application/json`, as `curl --json` does"),
        _ => ApiError::invalid(reason).hint(SEE_DOCUMENT),
    }
}

macro_rules! invalid_from {
    ($($rejection:ty),+) => {$(
        impl From<$rejection> for ApiError {
            fn from(rejection: $rejection) -> Self {
                rejected(rejection.status(), rejection.body_text())
            }
        }
    )+};
}

invalid_from!(BytesRejection, JsonRejection, PathRejection, QueryRejection);

/// Also how a node tells another to ask elsewhere.
pub(crate) fn not_at_home(job: JobId) -> ApiError {
    ApiError::new(Code::HomeUnreachable, format!("job {job} is changing its home"))
}

pub(crate) fn abandoned(job: JobId) -> ApiError {
    ApiError::not_found(format!("the other nodes that held job {job} have dropped it")).hint(
        "it was most likely pruned while this node was away; this node shows it as it last knew it",
    )
}

/// Also the answer about another user's job.
pub(crate) fn no_such_job(job: JobId) -> ApiError {
    ApiError::not_found(format!("there is no job {job}")).hint(
        "a user sees only their own jobs, and a job goes with `rm`, 30 days after it was fetched, or as `retention` under [jobs] says",
    )
}

pub(crate) fn not_uploaded(path: &RelPath) -> ApiError {
    ApiError::invalid(format!("the input {path} has not been uploaded"))
        .hint("send its bytes to POST /api/v1/files first, as the same user")
}
