//! Users' tokens, and the routes that make, list and revoke them.
//!
//! The store keeps their hashes. A copy in memory spares each request a call on the event loop.

use std::collections::BTreeMap;
use std::future::pending;
use std::io;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::MutexGuard;
use std::sync::PoisonError;
use std::time::Duration;
use std::time::SystemTime;

use axum::Json;
use axum::body::Body;
use axum::body::HttpBody;
use axum::extract::Path;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::extract::rejection::PathRejection;
use axum::response::Response;
use data_encoding::HEXLOWER;
use futures::StreamExt;
use futures::TryStreamExt;
use futures::stream;
use smartgrid_api::Code;
use smartgrid_api::IssuedToken;
use smartgrid_api::TokenRequest;
use smartgrid_api::TokenView;
use smartgrid_datastore::Store;
use smartgrid_datastore::StoreError;
use smartgrid_magate::Token;
use smartgrid_proto::Hash;
use smartgrid_proto::Timestamp;
use smartgrid_proto::UserName;
use smartgrid_transport::random;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::Node;
use crate::http::error::ApiError;

/// The most tokens at one node, expired ones included.
const MAX_TOKENS: usize = 10_000;
/// Begins a user's token, so that people and secret scanners know one when they see it.
const TOKEN_PREFIX: &str = "sgt_";
const ASK_FOR_ANOTHER: &str = "the node's operator makes one with `smartgrid token create USER`";

/// The tokens that a node has issued and not revoked, by their hashes.
#[derive(Debug)]
pub struct Tokens(Mutex<BTreeMap<Hash, ActiveToken>>);

/// A token that a request has presented.
#[derive(Debug, Clone)]
pub(crate) struct ActiveToken {
    token: Token,
    revoked: CancellationToken,
}

impl Tokens {
    /// Reads them from a node's store.
    pub fn load(store: &Store) -> Result<Self, StoreError> {
        let all =
            Token::all(store)?.into_iter().map(|(hash, token)| (hash, ActiveToken::new(token)));
        Ok(Self(Mutex::new(all.collect())))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Hash, ActiveToken>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn find(&self, hash: Hash) -> Result<ActiveToken, ApiError> {
        match self.lock().get(&hash) {
            Some(active) if active.has_expired() => Err(refusal("the token has expired")),
            Some(active) => Ok(active.clone()),
            None => Err(refusal("the token is not one of this node's, or has been revoked")),
        }
    }
}

fn refusal(why: &str) -> ApiError {
    ApiError::new(Code::Unauthorized, why).hint(ASK_FOR_ANOTHER)
}

impl ActiveToken {
    fn new(token: Token) -> Self {
        Self { token, revoked: CancellationToken::new() }
    }

    pub(crate) fn user(&self) -> &UserName {
        &self.token.user
    }

    fn time_left(&self) -> Option<Duration> {
        let Timestamp(now) = SystemTime::now().into();
        self.token.expires.map(|Timestamp(end)| Duration::from_millis(end.saturating_sub(now)))
    }

    fn has_expired(&self) -> bool {
        self.time_left() == Some(Duration::ZERO)
    }

    /// Returns once the token no longer works.
    async fn until_invalid(self) -> ApiError {
        let expiry = async {
            match self.time_left() {
                Some(left) => tokio::time::sleep(left).await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = self.revoked.cancelled() => refusal("the token has been revoked"),
            () = expiry => refusal("the token has expired"),
        }
    }

    /// Breaks off an answer, or the wait for it, when the token lapses.
    pub(crate) async fn guard(
        self,
        answer: impl Future<Output = Response>,
    ) -> Result<Response, ApiError> {
        let mut until_invalid = Box::pin(self.until_invalid());
        let answer = tokio::select! {
            biased;
            problem = &mut until_invalid => return Err(problem),
            answer = answer => answer,
        };
        if answer.body().size_hint().exact().is_some() {
            return Ok(answer);
        }
        Ok(answer.map(|body| {
            let mut chunks =
                body.into_data_stream().map_err(io::Error::other).take_until(until_invalid);
            // It ends in an error, so that a part cannot pass for the whole.
            Body::from_stream(stream::poll_fn(move |context| {
                let chunk = chunks.poll_next_unpin(context);
                chunk.map(|chunk| chunk.or_else(|| Some(Err(chunks.take_result()?.into()))))
            }))
        }))
    }

    fn view(&self, hash: Hash) -> TokenView {
        TokenView {
            id: id(hash),
            user: self.token.user.clone(),
            created: self.token.created.to_string(),
            expires: self.token.expires.map(|time| time.to_string()),
            expired: self.has_expired(),
        }
    }
}

fn id(hash: Hash) -> String {
    HEXLOWER.encode(&hash.0[..8])
}

pub(crate) async fn list(State(node): State<Arc<Node>>) -> Json<Vec<TokenView>> {
    let tokens = node.tokens.lock();
    let mut all = Vec::from_iter(tokens.iter());
    all.sort_by_key(|(_, active)| (active.user(), active.token.created));
    Json(all.into_iter().map(|(&hash, active)| active.view(hash)).collect())
}

pub(crate) async fn create(
    State(node): State<Arc<Node>>,
    request: Result<Json<TokenRequest>, JsonRejection>,
) -> Result<Json<IssuedToken>, ApiError> {
    let Json(TokenRequest { user, expires }) = request?;
    if expires.is_some_and(|span| span.duration().is_zero()) {
        return Err(ApiError::new(Code::Invalid, "a token needs some time before it expires")
            .hint("leave `expires` out for one that lasts until it is revoked"));
    } else if node.tokens.lock().len() >= MAX_TOKENS {
        return Err(ApiError::new(Code::Invalid, format!("this node has {MAX_TOKENS} tokens"))
            .hint("revoke those that are expired or unused"));
    }
    let token = format!("{TOKEN_PREFIX}{}", HEXLOWER.encode(&random::<32>()));
    let (hash, created) = (Hash::of(token.as_bytes()), Timestamp::from(SystemTime::now()));
    let active =
        ActiveToken::new(Token { user, created, expires: expires.map(|span| created + span) });
    let (about, shared) = (active.view(hash), Arc::clone(&node));
    // Both copies change in one call, which is carried out even if the client hangs up.
    let kept = node.handle.ask(move |_, store, _| {
        info!(user = %active.user(), id = %id(hash), "token created");
        active.token.keep(store, hash);
        shared.tokens.lock().insert(hash, active);
    });
    kept.await?;
    Ok(Json(IssuedToken { token, about }))
}

pub(crate) async fn revoke(
    State(node): State<Arc<Node>>,
    wanted: Result<Path<String>, PathRejection>,
) -> Result<Json<TokenView>, ApiError> {
    let (Path(wanted), shared) = (wanted?, Arc::clone(&node));
    let revoked = node.handle.ask(move |_, store, _| {
        let mut tokens = shared.tokens.lock();
        let hash = tokens.keys().copied().find(|&hash| id(hash) == wanted)?;
        let active = tokens.remove(&hash)?;
        info!(user = %active.user(), id = %wanted, "token revoked");
        Token::revoke(store, hash);
        active.revoked.cancel();
        Some(active.view(hash))
    });
    revoked.await?.map(Json).ok_or_else(|| {
        ApiError::new(Code::NotFound, "there is no token with that id")
            .hint("`smartgrid token list` shows their ids")
    })
}
