//! The decoder, fed seeded damage: it never panics, and takes memory only for bytes that came.

use std::io::{self, ErrorKind};

use data_encoding::HEXLOWER;
use fastrand::Rng;
use futures::FutureExt;
use serde::de::DeserializeOwned;
use smartgrid_proto::codec::{self, MAX_ENCODED};
use smartgrid_proto::message::*;
use smartgrid_proto::wire::*;

use crate::frame;

/// What decoding may take: so much for each byte of the frame, and so much more.
const PER_BYTE: usize = 64;
const SLACK: usize = 4 << 20;

fn read<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<()> {
    let mut result = None;
    let used = allocation_counter::measure(|| {
        result = frame::read::<T>(&mut &*bytes, MAX_ENCODED).now_or_never().map(|it| it.map(drop));
    });
    let (taken, allowed) = (used.bytes_max as usize, PER_BYTE * bytes.len() + SLACK);
    assert!(taken <= allowed, "a frame of {} bytes took {taken}", bytes.len());
    result.expect("all its bytes are there")
}

type Reader = fn(&[u8]) -> io::Result<()>;

/// The body of each golden frame, and how it is read.
fn samples() -> Vec<(Vec<u8>, Reader)> {
    let sample = |line: &str| {
        let (kind, hex) = line.split_once(' ').unwrap();
        let reader: Reader = match kind {
            "command" | "report" | "inquiry" | "nest" => read::<Message>,
            "control" => read::<ControlFrame>,
            "hello" => read::<Hello>,
            "hello-answer" => read::<HelloAnswer>,
            "join-request" => read::<JoinRequest>,
            "join-answer" => read::<JoinAnswer>,
            "probe-request" => read::<ProbeRequest>,
            "probe-answer" => read::<ProbeAnswer>,
            "reached" => read::<Reached>,
            "pull" => read::<Pull>,
            "pull-answer" => read::<PullAnswer>,
            _ => return None,
        };
        Some((HEXLOWER.decode(hex.as_bytes()).unwrap(), reader))
    };
    include_str!("../../../../proto/tests/golden/frames.txt").lines().filter_map(sample).collect()
}

fn framed(length: usize, body: &[u8]) -> Vec<u8> {
    [&(length as u32).to_be_bytes(), body].concat()
}

#[test]
fn a_truncated_frame_is_an_error_whatever_length_it_claims() {
    let mut random = Rng::with_seed(1);
    for (body, read) in samples() {
        read(&framed(body.len(), &body)).unwrap();
        for _ in 0..40 {
            let part = &body[..random.usize(..body.len())];
            let claims = [part.len(), body.len(), random.usize(body.len()..=MAX_ENCODED)];
            assert!(claims.iter().all(|&length| read(&framed(length, part)).is_err()));
        }
    }
}

#[test]
fn an_oversized_frame_is_refused_before_its_body_is_awaited() {
    let mut random = Rng::with_seed(2);
    for (_, read) in samples() {
        let length = random.usize(MAX_ENCODED + 1..=u32::MAX as usize);
        assert_eq!(read(&framed(length, &[])).unwrap_err().kind(), ErrorKind::InvalidData);
    }
}

#[test]
fn a_forged_length_anywhere_in_a_frame_claims_little_memory() {
    let mut random = Rng::with_seed(3);
    for (body, read) in samples() {
        for at in 0..body.len().min(400) {
            let bits = if random.bool() { random.u32(20..26) } else { random.u32(8..64) };
            let forged = [&body[..at], &codec::encode(&(3_u64 << bits >> 1)), &body[at + 1..]];
            read(&framed(forged.concat().len(), &forged.concat())).ok();
        }
    }
}

#[test]
fn random_bytes_after_any_start_of_a_frame_cause_no_panic() {
    let mut random = Rng::with_seed(4);
    for (body, read) in samples() {
        for _ in 0..200 {
            let mut bytes = body[..random.usize(..=body.len())].to_vec();
            // Small bytes are valid tags and lengths, and so get further.
            let most = [1, 4, 255][random.usize(..3)];
            bytes.extend((0..random.usize(..200)).map(|_| random.u8(..=most)));
            read(&framed(bytes.len(), &bytes)).ok();
        }
    }
}

#[test]
fn a_list_of_empty_texts_swells_only_so_much() {
    let body = codec::encode(&vec![""; (1 << 19) + 1]);
    read::<Vec<String>>(&framed(body.len(), &body)).unwrap();
}
