//! Every failure of a request becomes a [`Problem`].

use std::io;

use axum::Json;
use axum::extract::rejection::{BytesRejection, JsonRejection, PathRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use smartgrid_datastore::StoreError;
use smartgrid_magate::Refused;

use crate::Stopping;
use crate::api::{Code, Problem};

const MAKE_ROOM: &str = "make room on it, or submit at another node; it resumes by itself";

impl Problem {
    pub(crate) fn new(code: Code, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), hint: None }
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
            Code::HomeUnreachable => StatusCode::BAD_GATEWAY,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::Damaged | Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(self)).into_response()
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
            Refused::Feature(_) | Refused::Invalid(_) => Self::new(Code::Invalid, refused),
            Refused::NotAnInterface => Self::new(Code::Forbidden, refused)
                .hint("submit at another node, or set `interface = true` under [roles]"),
            Refused::TooManyJobs | Refused::TooManyQueues => {
                Self::new(Code::Unavailable, refused).hint("wait for some to end, or use --array")
            }
            Refused::DiskFull => Self::new(Code::Unavailable, refused).hint(MAKE_ROOM),
            Refused::Store(error) => error.into(),
        }
    }
}

macro_rules! invalid_from {
    ($($rejection:ty),+) => {$(
        impl From<$rejection> for Problem {
            fn from(rejection: $rejection) -> Self {
                Self::new(Code::Invalid, rejection.body_text())
            }
        }
    )+};
}

invalid_from!(BytesRejection, JsonRejection, PathRejection, QueryRejection);
