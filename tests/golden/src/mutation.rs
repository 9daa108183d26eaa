//! Values that differ a little from true ones, as a faulty or dishonest member might send them.

use std::panic::catch_unwind;

use fastrand::Rng;
use serde::{Serialize, de::DeserializeOwned};
use smartgrid_proto::codec;

/// Runs a property test with `usual` seeds, or as many as `SMARTGRID_SEEDS` says, and names all
/// those with which it fails.
pub fn with_seeds(usual: u64, test: fn(u64)) {
    let count = std::env::var("SMARTGRID_SEEDS").map_or(usual, |it| it.parse().expect("a number"));
    let failed = Vec::from_iter((0..count).filter(|&seed| catch_unwind(|| test(seed)).is_err()));
    assert!(failed.is_empty(), "it fails with the seeds {failed:?}");
}

/// Changes one number, length or variant of an encoded value, or else one byte.
pub fn mutate(random: &mut Rng, bytes: &mut Vec<u8>) {
    // Most bytes are those of keys, hashes and texts, but few of those are small.
    let tries = std::iter::repeat_with(|| random.choice(0..bytes.len())).take(20).flatten();
    let Some(at) = tries.min_by_key(|&at| bytes[at] >= 16) else { return };
    let old = u64::from(bytes[at]);
    let edges = [u32::MAX.into(), (1 << 53) - 1, u64::MAX, u64::MAX / 2];
    let new = match random.u8(..4) {
        0 => random.u64(..8),
        1 => old + 1,
        2 => old.saturating_sub(1),
        _ => edges[random.usize(..edges.len())] - random.u64(..2),
    };
    bytes.splice(at..=at, codec::encode(&new));
}

/// A value that can be decoded, and that differs from this one if a few tries find such a one.
pub fn mutated<T: Serialize + DeserializeOwned + Clone>(random: &mut Rng, value: &T) -> T {
    let original = codec::encode(value);
    let attempt = |_| {
        let mut bytes = original.clone();
        (0..random.u8(1..3)).for_each(|_| mutate(random, &mut bytes));
        codec::decode(&bytes).ok().filter(|_| bytes != original)
    };
    (0..20).find_map(attempt).unwrap_or_else(|| value.clone())
}
