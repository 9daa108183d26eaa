//! JSON bodies that may describe a large job. Each is weighed before it is read, since a few bytes
//! of JSON can stand for a kilobyte of memory.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Json;
use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use futures::TryStreamExt;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor,
};
use smartgrid_api::Code;
use smartgrid_proto::{Array, Size, UserName, codec, limits};
use tokio::sync::OwnedMutexGuard;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::access::Caller;
use super::error::ApiError;

/// The most bytes in a body.
const MAX_BYTES: usize = 2 * limits::JOB_BYTES;
/// The most memory that what it describes may take.
const MAX_WEIGHT: usize = 3 * limits::JOB_BYTES;
/// The most items in a list, but for a table's cells. No command has room for so many arguments.
const MAX_ITEMS: usize = 1 << 17;
/// A longer or a heavier body waits for its user's turn, and is read beside the event loop.
const SMALL_BYTES: usize = 64 << 10;
const SMALL_WEIGHT: usize = 1 << 20;
/// A client that sends nothing for so long loses its turn.
const STALL: Duration = Duration::from_secs(60);

/// Each user has one large request in memory at a time, for as long as this is kept.
pub(crate) type Turn = OwnedMutexGuard<()>;

pub(crate) async fn turn_of(caller: &Caller) -> Turn {
    type Turns = BTreeMap<Option<UserName>, Arc<tokio::sync::Mutex<()>>>;
    static TURNS: Mutex<Turns> = Mutex::new(BTreeMap::new());
    let user = caller.user().cloned();
    let turn =
        TURNS.lock().unwrap_or_else(PoisonError::into_inner).entry(user).or_default().clone();
    turn.lock_owned().await
}

/// A body, with its user's turn if it is large.
pub(crate) struct LargeJson<T>(pub(crate) T, pub(crate) Option<Turn>);

impl<T: DeserializeOwned + Send + 'static, S: Send + Sync> FromRequest<S> for LargeJson<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let caller =
            request.extensions().get::<Caller>().expect("the token has been checked").clone();
        let announced = usize::try_from(request.body().size_hint().lower()).unwrap_or(usize::MAX);
        let (mut chunks, mut body, mut turn) =
            (request.into_body().into_data_stream(), Vec::new(), None);
        while let Some(chunk) =
            timeout(STALL, chunks.try_next()).await.map_err(cut)?.map_err(cut)?
        {
            let length = body.len() + chunk.len();
            if length > MAX_BYTES {
                return Err(too_large(format!("is longer than {}", Size(MAX_BYTES as u64))));
            } else if length > SMALL_BYTES && turn.is_none() {
                turn = Some(turn_of(&caller).await);
                body.reserve_exact(announced.min(MAX_BYTES));
            }
            body.extend_from_slice(&chunk);
        }
        if turn.is_none() && weigh(&body, SMALL_WEIGHT).is_ok() {
            return Ok(Self(Json::from_bytes(&body)?.0, None));
        }
        let turn = match turn {
            Some(turn) => turn,
            None => turn_of(&caller).await,
        };
        // The turn goes along, since this runs on even if the client hangs up.
        let read = move || {
            weigh(&body, MAX_WEIGHT)?;
            Ok(Self(Json::from_bytes(&body)?.0, Some(turn)))
        };
        spawn_blocking(read).await?
    }
}

fn cut(cause: impl fmt::Display) -> ApiError {
    ApiError::new(Code::Invalid, format!("the request's body did not arrive: {cause}"))
}

fn too_large(how: impl fmt::Display) -> ApiError {
    ApiError::new(Code::TooLarge, format!("the request's body {how}"))
}

/// Refuses a body that is past a limit. One that is no JSON is left for its reader to explain.
fn weigh(body: &[u8], mut budget: usize) -> Result<(), ApiError> {
    let scale = Scale { budget: &mut budget, under: Key::Other };
    match scale.deserialize(&mut serde_json::Deserializer::from_slice(body)) {
        Err(error) if error.is_data() => Err(too_large(error)),
        _ => Ok(()),
    }
}

/// The keys of a job whose values take more memory, or less, than others.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Key {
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

impl Key {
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
struct Scale<'a> {
    budget: &'a mut usize,
    under: Key,
}

impl Scale<'_> {
    fn take<E: Error>(&mut self, bytes: usize) -> Result<(), E> {
        let limit = Size(MAX_WEIGHT as u64);
        let heavy = || E::custom(format!("would take over {limit} of memory"));
        *self.budget = self.budget.checked_sub(bytes).ok_or_else(heavy)?;
        Ok(())
    }

    fn inner(&mut self, under: Key) -> Scale<'_> {
        Scale { budget: self.budget, under }
    }
}

impl<'de> DeserializeSeed<'de> for Scale<'_> {
    /// What a text would mean as a key.
    type Value = Key;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Key, D::Error> {
        from.deserialize_any(self)
    }
}

macro_rules! weightless {
    ($($visit:ident($($type:ty)?)),+) => {$(
        fn $visit<E>(self $(, _: $type)?) -> Result<Key, E> {
            Ok(Key::Other)
        }
    )+};
}

impl<'de> Visitor<'de> for Scale<'_> {
    type Value = Key;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    weightless!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_str<E: Error>(mut self, text: &str) -> Result<Key, E> {
        if text.len() > limits::ENCODED_BYTES {
            let limit = Size(limits::ENCODED_BYTES as u64);
            return Err(E::custom(format!("has a text of over {limit}")));
        }
        self.take(match self.under {
            Key::Array => text.parse().map_or(0, |it: Array| 2 * codec::fixed_width_length(&it)),
            Key::Expression => 32 * text.len(),
            _ => text.len(),
        })?;
        Ok(Key::of(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Key, A::Error> {
        let (most, what, each) = match self.under {
            Key::Steps => (limits::STEPS, "steps", 1024),
            Key::Cells => (usize::MAX, "cells", 8),
            _ => (MAX_ITEMS, "items in one list", 96),
        };
        let mut count = 0;
        while list.next_element_seed(self.inner(Key::Other))?.is_some() {
            count += 1;
            if count > most {
                return Err(A::Error::custom(format!("has over {most} {what}")));
            }
            self.take(each)?;
        }
        Ok(Key::Other)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Key, A::Error> {
        let is_free = self.under == Key::Map;
        loop {
            // A field's name takes no memory.
            let before = *self.budget;
            let Some(key) = map.next_key_seed(self.inner(Key::Other))? else {
                return Ok(Key::Other);
            };
            if is_free {
                self.take(256)?;
            } else {
                *self.budget = before;
            }
            map.next_value_seed(self.inner(if is_free { Key::Other } else { key }))?;
        }
    }
}
