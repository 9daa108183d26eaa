//! Requests that a node makes of its own API in a caller's name. They are checked, and passed on to a
//! job's home, like any other.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::{FromRequestParts, Request};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Uri};
use axum::response::Response;
use axum::{Extension, Router};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use smartgrid_api::WARRANT_HEADER;

/// The API, with the token and the warrant of one request.
#[derive(Clone, Default)]
pub(crate) struct OwnApi {
    routes: Router,
    credentials: HeaderMap,
}

impl OwnApi {
    /// Lets the API's handlers ask the API.
    pub(crate) fn offer_to(routes: Router) -> Router {
        routes.clone().layer(Extension(routes))
    }

    pub(crate) async fn get(&self, uri: Uri) -> Response {
        let mut request = Request::new(Body::empty());
        (*request.uri_mut(), *request.headers_mut()) = (uri, self.credentials.clone());
        let Ok(answer) = TowerToHyperService::new(self.routes.clone()).call(request).await;
        answer
    }
}

impl<S: Sync> FromRequestParts<S> for OwnApi {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let credentials = [AUTHORIZATION, HeaderName::from_static(WARRANT_HEADER)]
            .into_iter()
            .filter_map(|name| Some((name.clone(), parts.headers.get(name)?.clone())))
            .collect();
        Ok(Self { routes: parts.extensions.get().cloned().unwrap_or_default(), credentials })
    }
}
