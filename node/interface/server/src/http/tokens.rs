//! The users' tokens that work at this node.
//!
//! The store keeps their hashes. This copy in memory spares each request a call on the event loop.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use axum::body::{Body, HttpBody};
use axum::response::Response;
use data_encoding::HEXLOWER;
use futures::future::OptionFuture;
use futures::{StreamExt, TryStreamExt, stream};
use smartgrid_api::{Code, TokenView};
use smartgrid_datastore::{Store, StoreError};
use smartgrid_magate::Token;
use smartgrid_proto::{Hash, Timestamp, UserName};
use tokio_util::sync::CancellationToken;

use crate::{ApiError, Result};

const ASK_FOR_ANOTHER: &str = "the node's operator makes one with `smartgrid token create USER`";

/// The tokens that a node has issued and not revoked, by their hashes.
#[derive(Debug, Clone)]
pub struct Tokens(Arc<Mutex<BTreeMap<Hash, ActiveToken>>>);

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
        Ok(Self(Arc::new(Mutex::new(all.collect()))))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Hash, ActiveToken>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn count(&self) -> usize {
        self.lock().len()
    }

    /// All of them, by user and then by age.
    pub(crate) fn views(&self) -> Vec<TokenView> {
        let tokens = self.lock();
        let mut all = Vec::from_iter(tokens.iter());
        all.sort_by_key(|(_, active)| (active.user(), active.token.created));
        all.into_iter().map(|(&hash, active)| active.view(hash)).collect()
    }

    pub(crate) fn insert(&self, hash: Hash, token: Token) -> TokenView {
        self.lock().entry(hash).or_insert(ActiveToken::new(token)).view(hash)
    }

    /// Takes out the token with this id, and ends the answers that are being sent under it.
    pub(crate) fn remove(&self, wanted: &str) -> Option<(Hash, TokenView)> {
        let mut tokens = self.lock();
        let hash = tokens.keys().copied().find(|&hash| id(hash) == wanted)?;
        let active = tokens.remove(&hash)?;
        active.revoked.cancel();
        Some((hash, active.view(hash)))
    }

    pub(crate) fn find(&self, hash: Hash) -> Result<ActiveToken> {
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
    pub(super) async fn until_invalid(self) -> ApiError {
        let expiry = OptionFuture::from(self.time_left().map(tokio::time::sleep));
        tokio::select! {
            () = self.revoked.cancelled() => refusal("the token has been revoked"),
            Some(()) = expiry => refusal("the token has expired"),
        }
    }

    /// Breaks off an answer, or the wait for it, when the token lapses.
    pub(crate) async fn guard(self, answer: impl Future<Output = Response>) -> Result<Response> {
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
