//! JSON bodies that may describe a large job. The memory that one would take is estimated before it
//! is parsed, since a few bytes of JSON can stand for a kilobyte of memory.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Json;
use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use futures::StreamExt;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor,
};
use smartgrid_api::Code;
use smartgrid_proto::{Array, Size, UserName, codec, limits};
use tokio::sync::OwnedMutexGuard;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Caller;
use crate::{ApiError, Result};

/// The most bytes in a body.
const MAX_BYTES: usize = 2 * limits::JOB_BYTES;
/// The most memory that what it describes may take.
const MAX_MEMORY: usize = 3 * limits::JOB_BYTES;
/// The most items in a list, but for a table's cells. No command has room for more arguments.
const MAX_ITEMS: usize = 1 << 17;
/// A body past either limit needs its user's permit, and is parsed on another thread.
const SMALL_BYTES: usize = 64 << 10;
const SMALL_MEMORY: usize = 1 << 20;
/// How long a client may send nothing before its request fails.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Each user has one large request in memory at a time, for as long as this is kept.
pub(crate) type LargeBodyPermit = OwnedMutexGuard<()>;

pub(crate) async fn large_body_permit(caller: &Caller) -> LargeBodyPermit {
    type Locks = BTreeMap<Option<UserName>, Arc<tokio::sync::Mutex<()>>>;
    static LOCKS: Mutex<Locks> = Mutex::new(BTreeMap::new());
    let user = caller.user().cloned();
    let permit =
        LOCKS.lock().unwrap_or_else(PoisonError::into_inner).entry(user).or_default().clone();
    permit.lock_owned().await
}

/// A body, with its user's permit if it is large.
pub(crate) struct LargeJson<T>(pub(crate) T, pub(crate) Option<LargeBodyPermit>);

impl<T: DeserializeOwned + Send + 'static, S: Send + Sync> FromRequest<S> for LargeJson<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let caller = Caller::of(request.extensions()).clone();
        let announced = usize::try_from(request.body().size_hint().lower()).unwrap_or(usize::MAX);
        let mut chunks = request.into_body().into_data_stream();
        let (mut body, mut permit) = (Vec::new(), None);
        while let Some(chunk) = timeout(STALL_TIMEOUT, chunks.next()).await.map_err(incomplete)? {
            let chunk = chunk.map_err(incomplete)?;
            let length = body.len() + chunk.len();
            if length > MAX_BYTES {
                return Err(too_large(format!("is longer than {}", Size(MAX_BYTES as u64))));
            } else if length > SMALL_BYTES && permit.is_none() {
                permit = Some(large_body_permit(&caller).await);
                body.reserve_exact(announced.min(MAX_BYTES));
            }
            body.extend_from_slice(&chunk);
        }
        if permit.is_none() && check_memory(&body, SMALL_MEMORY).is_ok() {
            return Ok(Self(Json::from_bytes(&body)?.0, None));
        }
        let permit = match permit {
            Some(permit) => permit,
            None => large_body_permit(&caller).await,
        };
        // The permit goes along, since this runs on even if the client hangs up.
        let read = move || {
            check_memory(&body, MAX_MEMORY)?;
            Ok(Self(Json::from_bytes(&body)?.0, Some(permit)))
        };
        spawn_blocking(read).await?
    }
}

fn incomplete(cause: impl fmt::Display) -> ApiError {
    ApiError::invalid(format!("the request's body did not arrive: {cause}"))
}

fn too_large(how: impl fmt::Display) -> ApiError {
    ApiError::new(Code::TooLarge, format!("the request's body {how}"))
}

/// Refuses a body that is past a limit. One that is no JSON is left for its reader to explain.
fn check_memory(body: &[u8], mut budget: usize) -> Result<()> {
    let estimator = MemoryEstimator { budget: &mut budget, under: JsonKey::Other };
    match estimator.deserialize(&mut serde_json::Deserializer::from_slice(body)) {
        Err(error) if error.is_data() => Err(too_large(error)),
        _ => Ok(()),
    }
}

/// The keys of a job whose values take more memory, or less, than others.
#[derive(Clone, Copy, PartialEq, Eq)]
enum JsonKey {
    Steps,
    /// A table's values, which share one allocation.
    Cells,
    /// A map with keys of the user's choice.
    Map,
    /// Task numbers, of which a short text may spell out many.
    Array,
    /// A text that is parsed into a tree.
    Expression,
    Other,
}

impl JsonKey {
    fn of(key: &str) -> Self {
        match key {
            "steps" => Self::Steps,
            "cells" => Self::Cells,
            "env" | "require" | "features" | "behaviour" => Self::Map,
            "array" => Self::Array,
            "requirements" | "rank" => Self::Expression,
            _ => Self::Other,
        }
    }
}

/// Goes through a value without keeping it, and takes its estimated memory from a budget.
struct MemoryEstimator<'a> {
    budget: &'a mut usize,
    under: JsonKey,
}

impl MemoryEstimator<'_> {
    fn take<E: Error>(&mut self, bytes: usize) -> Result<(), E> {
        let limit = Size(MAX_MEMORY as u64);
        let too_much = || E::custom(format!("would take over {limit} of memory"));
        *self.budget = self.budget.checked_sub(bytes).ok_or_else(too_much)?;
        Ok(())
    }

    fn inner(&mut self, under: JsonKey) -> MemoryEstimator<'_> {
        MemoryEstimator { budget: self.budget, under }
    }
}

impl<'de> DeserializeSeed<'de> for MemoryEstimator<'_> {
    /// What a text would mean as a key.
    type Value = JsonKey;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<JsonKey, D::Error> {
        from.deserialize_any(self)
    }
}

macro_rules! takes_no_memory {
    ($($visit:ident($($type:ty)?)),+) => {$(
        fn $visit<E>(self $(, _: $type)?) -> Result<JsonKey, E> {
            Ok(JsonKey::Other)
        }
    )+};
}

impl<'de> Visitor<'de> for MemoryEstimator<'_> {
    type Value = JsonKey;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    takes_no_memory!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64)
    );

    fn visit_str<E: Error>(mut self, text: &str) -> Result<JsonKey, E> {
        if text.len() > limits::ENCODED_BYTES {
            let limit = Size(limits::ENCODED_BYTES as u64);
            return Err(E::custom(format!("has a text of over {limit}")));
        }
        self.take(match self.under {
            JsonKey::Array => {
                text.parse().map_or(0, |it: Array| 2 * codec::fixed_width_length(&it))
            }
            JsonKey::Expression => 32 * text.len(),
            _ => text.len(),
        })?;
        Ok(JsonKey::of(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<JsonKey, A::Error> {
        let (most, what, each) = match self.under {
            JsonKey::Steps => (limits::STEPS, "steps", 1024),
            JsonKey::Cells => (usize::MAX, "cells", 8),
            _ => (MAX_ITEMS, "items in one list", 96),
        };
        let mut count = 0;
        while list.next_element_seed(self.inner(JsonKey::Other))?.is_some() {
            count += 1;
            if count > most {
                return Err(A::Error::custom(format!("has over {most} {what}")));
            }
            self.take(each)?;
        }
        Ok(JsonKey::Other)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<JsonKey, A::Error> {
        let is_free = self.under == JsonKey::Map;
        loop {
            // A field's name takes no memory.
            let before = *self.budget;
            let Some(key) = map.next_key_seed(self.inner(JsonKey::Other))? else {
                return Ok(JsonKey::Other);
            };
            if is_free {
                self.take(256)?;
            } else {
                *self.budget = before;
            }
            map.next_value_seed(self.inner(if is_free { JsonKey::Other } else { key }))?;
        }
    }
}
