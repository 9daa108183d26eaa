//! Handing a request's connection over to a stream of bytes, as `exec` and `forward` do.

use axum::extract::FromRequestParts;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::future::OptionFuture;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use smartgrid_api::UPGRADE_PROTOCOL;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::tokens::ActiveToken;
use crate::{ApiError, Result};

/// Such a connection no longer counts among a listener's clients.
const MAX_UPGRADED: usize = 256;
static UPGRADED: Semaphore = Semaphore::const_new(MAX_UPGRADED);

/// Of both the request and its answer.
pub(super) fn headers() -> [(HeaderName, HeaderValue); 2] {
    [(CONNECTION, "upgrade"), (UPGRADE, UPGRADE_PROTOCOL)]
        .map(|(name, it)| (name, HeaderValue::from_static(it)))
}

/// A request that offers its connection.
pub(crate) struct Upgrade {
    connection: OnUpgrade,
    token: Option<ActiveToken>,
    permit: SemaphorePermit<'static>,
}

impl Upgrade {
    pub(super) fn is_offered(request: &Parts) -> bool {
        request.headers.get(UPGRADE).is_some_and(|it| it == UPGRADE_PROTOCOL)
    }

    pub(super) fn of(request: &Parts) -> Result<Self> {
        let connection = request.extensions.get().filter(|_| Self::is_offered(request)).cloned();
        let connection = connection.ok_or_else(|| {
            ApiError::invalid(format!("this route needs the header `Upgrade: {UPGRADE_PROTOCOL}`"))
                .hint("a reverse proxy must pass upgrades on, as for WebSockets")
        })?;
        let full = |_| {
            ApiError::unavailable(format!("the node has {MAX_UPGRADED} such connections already"))
        };
        Ok(Self {
            connection,
            token: request.extensions.get().cloned(),
            permit: UPGRADED.try_acquire().map_err(full)?,
        })
    }

    /// Joins the connection to a stream, until both have ended or the caller's token has.
    pub(crate) fn splice(
        self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Response {
        let Self { connection, token, permit } = self;
        tokio::spawn(async move {
            let (Ok(mut connection), _permit) = (connection.await.map(TokioIo::new), permit) else {
                return;
            };
            tokio::select! {
                _ = copy_bidirectional(&mut connection, &mut stream) => {}
                Some(_) = OptionFuture::from(token.map(ActiveToken::until_invalid)) => {}
            }
        });
        (StatusCode::SWITCHING_PROTOCOLS, headers()).into_response()
    }
}

impl<S: Sync> FromRequestParts<S> for Upgrade {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::of(parts)
    }
}
