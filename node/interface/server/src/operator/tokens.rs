//! The routes that make, list and revoke users' tokens.

use std::time::SystemTime;

use axum::Json;
use smartgrid_api::{IssuedToken, TokenRequest, TokenView};
use smartgrid_magate::Token;
use smartgrid_proto::{Hash, Timestamp};
use smartgrid_transport::random_hex;

use crate::http::{JsonArg, NodeState, PathArg};
use crate::{ApiError, Result};

/// The most tokens at one node, expired ones included.
const MAX_TOKENS: usize = 10_000;
/// Begins a user's token, so that people and secret scanners know one when they see it.
const TOKEN_PREFIX: &str = "sgt_";

pub(crate) async fn list(node: NodeState) -> Json<Vec<TokenView>> {
    Json(node.tokens.views())
}

pub(crate) async fn create(
    node: NodeState,
    request: JsonArg<TokenRequest>,
) -> Result<Json<IssuedToken>> {
    let Json(TokenRequest { user, expires }) = request?;
    if expires.is_some_and(|span| span.duration().is_zero()) {
        return Err(ApiError::invalid("a token needs some time before it expires")
            .hint("leave `expires` out for one that lasts until it is revoked"));
    } else if node.tokens.count() >= MAX_TOKENS {
        return Err(ApiError::invalid(format!("this node has {MAX_TOKENS} tokens"))
            .hint("revoke those that are expired or unused"));
    }
    let token = format!("{TOKEN_PREFIX}{}", random_hex::<32>());
    let (hash, created) = (Hash::of(token.as_bytes()), Timestamp::from(SystemTime::now()));
    let record = Token { user, created, expires: expires.map(|span| created + span) };
    let about = node.scheduler.create_token(node.tokens.clone(), hash, record).await?;
    Ok(Json(IssuedToken { token, about }))
}

pub(crate) async fn revoke(node: NodeState, wanted: PathArg) -> Result<Json<TokenView>> {
    let revoked =
        node.scheduler.revoke_token(node.tokens.clone(), wanted?.0).await?.ok_or_else(|| {
            ApiError::not_found("there is no token with that id")
                .hint("`smartgrid token list` shows their ids")
        })?;
    if node.tokens.views().iter().all(|token| token.user != revoked.user) {
        node.free(&revoked.user, false).await?;
    }
    Ok(Json(revoked))
}
