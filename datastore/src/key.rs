//! Keys of durable tables, encoded so that bytes sort as the keys do.

use smartgrid_proto::{Attempt, AttemptId, Hash, HomeTag, JobId, PublicKey, SiteId, TaskIndex};

/// A key with an encoding of fixed length that keeps its order.
pub trait Key: Sized {
    /// Appends the encoding.
    fn write(&self, to: &mut Vec<u8>);
    /// Takes an encoding off the front.
    fn read(from: &mut &[u8]) -> Option<Self>;
}

impl<const N: usize> Key for [u8; N] {
    fn write(&self, to: &mut Vec<u8>) {
        to.extend_from_slice(self);
    }

    fn read(from: &mut &[u8]) -> Option<Self> {
        let (bytes, rest) = from.split_first_chunk()?;
        *from = rest;
        Some(*bytes)
    }
}

impl<A: Key, B: Key> Key for (A, B) {
    fn write(&self, to: &mut Vec<u8>) {
        self.0.write(to);
        self.1.write(to);
    }

    fn read(from: &mut &[u8]) -> Option<Self> {
        Some((A::read(from)?, B::read(from)?))
    }
}

/// Makes a type a key by way of a simpler one.
macro_rules! key_via {
    ($type:ty, $via:ty, $to:expr, $from:expr) => {
        impl Key for $type {
            fn write(&self, to: &mut Vec<u8>) {
                let convert: fn($type) -> $via = $to;
                convert(*self).write(to);
            }

            fn read(from: &mut &[u8]) -> Option<Self> {
                <$via>::read(from).map($from)
            }
        }
    };
}

key_via!((), [u8; 0], |()| [], |[]| ());
key_via!(u32, [u8; 4], u32::to_be_bytes, u32::from_be_bytes);
key_via!(u64, [u8; 8], u64::to_be_bytes, u64::from_be_bytes);
key_via!(Hash, [u8; 32], |hash| hash.0, Hash);
key_via!(HomeTag, [u8; 5], |tag| tag.0, HomeTag);
key_via!(SiteId, [u8; 32], |site| site.0.0, |bytes| SiteId(PublicKey(bytes)));
key_via!(TaskIndex, u64, |index| index.0, TaskIndex);
key_via!(JobId, (HomeTag, u64), |id| (id.home, id.number), |(home, number)| JobId { home, number });
key_via!(Attempt, (TaskIndex, u32), |id| (id.task, id.number), |(task, number)| Attempt {
    task,
    number
});
key_via!(AttemptId, (JobId, Attempt), |id| (id.job, id.attempt), |(job, attempt)| AttemptId {
    job,
    attempt
});
