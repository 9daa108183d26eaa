//! The bytes of the wire protocol must not change: other builds read and write them.
//!
//! `frames.txt` holds one sample of every kind of frame, and `tests/golden/wire-2.txt` the place of
//! every field and variant.

mod extensions;
mod layout;
mod replication;
mod samples;

use std::fs;

use data_encoding::HEXLOWER;
use serde::{Serialize, de::DeserializeOwned};
use smartgrid_proto::codec;
use smartgrid_proto::message::Message;

fn lines<T>(kind: &str, samples: Vec<T>) -> Vec<String>
where
    T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug,
{
    let line = |sample: &T| {
        let bytes = codec::encode(sample);
        assert_eq!(&codec::decode::<T>(&bytes).unwrap(), sample);
        format!("{kind} {}", HEXLOWER.encode(&bytes))
    };
    samples.iter().map(line).collect()
}

#[test]
fn every_frame_has_the_bytes_of_version_2() {
    let now = [
        lines("command", samples::commands()),
        lines("report", samples::reports()),
        lines("inquiry", samples::inquiries()),
        lines("replication", replication::messages()),
        lines("nest", samples::nest_messages()),
        lines("hello", samples::hellos()),
        lines("hello-answer", samples::hello_answers()),
        lines("control", samples::control_frames()),
        lines("probe-request", samples::probe_requests()),
        lines("probe-answer", samples::probe_answers()),
        lines("reached", vec![vec![true, false]]),
        lines("join-request", samples::join_requests()),
        lines("join-answer", samples::join_answers()),
        lines("pull", samples::pulls()),
        lines("pull-answer", samples::pull_answers()),
        lines("job", vec![samples::job()]),
        lines("invite", samples::invites()),
        lines("warrant", samples::warrants()),
    ]
    .concat();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/frames.txt");
    if smartgrid_golden::is_recording() {
        fs::write(path, now.join("\n") + "\n").unwrap();
    }
    let golden = fs::read_to_string(path).unwrap();
    let golden: Vec<&str> = golden.lines().collect();
    let new: Vec<&String> = now.iter().filter(|line| !golden.contains(&line.as_str())).collect();
    new.iter().for_each(|line| println!("{line}"));
    assert_eq!((new.len(), now.len()), (0, golden.len()), "the lines above are not in frames.txt");
}

#[test]
fn a_damaged_message_is_an_error_or_another_message_and_never_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    for message in
        [samples::commands(), samples::reports(), replication::messages(), samples::nest_messages()]
            .concat()
    {
        let bytes = codec::encode(&message);
        for _ in 0..40 {
            let at = random.usize(..bytes.len());
            assert!(codec::decode::<Message>(&bytes[..at]).is_err());
            let mut damaged = bytes.clone();
            damaged[at] ^= random.u8(1..);
            assert_ne!(codec::decode::<Message>(&damaged).ok().as_ref(), Some(&message));
        }
    }
}
