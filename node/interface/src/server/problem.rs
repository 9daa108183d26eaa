//! Every failure of a request becomes a [`Problem`].

use std::io;

use axum::Json;
use axum::extract::rejection::{BytesRejection, JsonRejection, PathRejection, QueryRejection};
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use smartgrid_datastore::StoreError;
use smartgrid_magate::Refused;

use crate::Stopping;
use crate::api::{Code, Problem};

const SEE_DOCUMENT: &str = "GET /api/v1/openapi.json describes every route";
const MAKE_ROOM: &str = "make room on it, or submit at another node; it resumes by itself";

impl Problem {
    /// It has the hint that goes with its code, until it is given a better one.
    pub(crate) fn new(code: Code, message: impl ToString) -> Self {
        let hint = match code {
            Code::Invalid | Code::NotFound => "correct that; the same request would fail again",
            Code::Unauthorized | Code::Forbidden => "ask the node's operator",
            Code::MethodNotAllowed => "the header `Allow` lists the route's methods",
            Code::TooLarge => "send large data as files, and many like tasks as a sweep",
            Code::HomeUnreachable | Code::Unavailable => "ask again in a moment",
            Code::Damaged | Code::Internal => {
                "the node's log, and `smartgrid doctor`, may say more"
            }
        };
        Self { code, message: message.to_string(), hint: Some(hint.into()) }
    }

    pub(crate) fn hint(self, hint: &str) -> Self {
        Self { hint: Some(hint.to_owned()), ..self }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = match self.code {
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
        let challenge = (self.code == Code::Unauthorized).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, Json(self)).into_response()
    }
}

impl From<Stopping> for Problem {
    fn from(_: Stopping) -> Self {
        Self::new(Code::Unavailable, "the node is stopping")
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self::new(Code::Internal, error)
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Refused::DiskFull.into(),
            _ => Self::new(Code::Internal, format!("the node's file store failed: {error}")),
        }
    }
}

/// Once an answer has begun, all that a problem can do is break its stream.
impl From<Problem> for io::Error {
    fn from(problem: Problem) -> Self {
        Self::other(problem.message)
    }
}

impl From<Refused> for Problem {
    fn from(refused: Refused) -> Self {
        match refused {
            Refused::NoSuchJob(_) => Self::new(Code::Invalid, refused)
                .hint("a user's job can wait only for jobs that they have submitted at this node"),
            Refused::Feature(_) | Refused::Invalid(_) | Refused::Bound => {
                Self::new(Code::Invalid, refused)
            }
            Refused::NotAnInterface => Self::new(Code::Forbidden, refused)
                .hint("submit at another node, or set `interface = true` under [roles]"),
            Refused::TooVaried(_) => Self::new(Code::Invalid, refused)
                .hint("round `memory`, `disk` and `time` up, so that steps ask for the same"),
            Refused::TooManyJobs | Refused::TooManyQueues | Refused::TooMuchMemory => {
                Self::new(Code::Unavailable, refused).hint("wait for some to end, or cancel some")
            }
            Refused::TooManyKept => Self::new(Code::Unavailable, refused)
                .hint("use --array, or shorten `retention` under [jobs]"),
            Refused::NoKeepers(_) => Self::new(Code::Invalid, refused)
                .hint("name other sites with --keeper, or do without keepers: --no-replicate"),
            Refused::DiskFull => Self::new(Code::Unavailable, refused).hint(MAKE_ROOM),
            Refused::Store(error) => error.into(),
        }
    }
}

pub(super) async fn no_such_route(uri: Uri) -> Problem {
    Problem::new(Code::NotFound, format!("there is no route {}", uri.path())).hint(SEE_DOCUMENT)
}

pub(super) async fn no_such_method(method: Method) -> Problem {
    Problem::new(Code::MethodNotAllowed, format!("this route does not take {method}"))
}

/// A request that an extractor has turned down.
fn rejected(status: StatusCode, reason: String) -> Problem {
    match status {
        StatusCode::PAYLOAD_TOO_LARGE => {
            Problem::new(Code::TooLarge, "the request's body is longer than this route takes")
        }
        StatusCode::UNSUPPORTED_MEDIA_TYPE => Problem::new(Code::Invalid, "the body must be JSON")
            .hint("send `Content-Type: application/json`, as `curl --json` does"),
        _ => Problem::new(Code::Invalid, reason).hint(SEE_DOCUMENT),
    }
}

macro_rules! invalid_from {
    ($($rejection:ty),+) => {$(
        impl From<$rejection> for Problem {
            fn from(rejection: $rejection) -> Self {
                rejected(rejection.status(), rejection.body_text())
            }
        }
    )+};
}

invalid_from!(BytesRejection, JsonRejection, PathRejection, QueryRejection);
