//! One value of every variant that concerns replicated jobs.

use smartgrid_proto::wire::v1::*;
use smartgrid_proto::*;
use smartgrid_quorum::{Body, Entry, Message as Quorum, Position};

use crate::samples::{BLOB, JOB, founder, key, site};

const SINCE: Stamp = Stamp { boot: 2, sequence: 3 };
const LAST: Position = Position { epoch: Epoch(4), index: 5 };

fn seat(seed: u8) -> Seat {
    Seat { site: site(seed), since: SINCE }
}

fn charter() -> Signed<Charter> {
    key(1).sign(Charter { job: JOB, origin: seat(1), key: key(7).public() })
}

pub(crate) fn deed() -> Deed {
    Deed { charter: charter(), title: key(7).sign(Title { epoch: Epoch(3), home: seat(2) }) }
}

fn words() -> impl Iterator<Item = Word> {
    let piece = Piece { writes: vec![1].into(), files: vec![BLOB], status: Some(vec![2].into()) };
    let bodies = [Body::Opening, Body::Roster(vec![seat(1)]), Body::Data(piece)];
    let entries = bodies.map(|body| Entry { epoch: Epoch(6), body }).into();
    let quorum = [
        Quorum::Append { after: LAST, entries, settled: 7 },
        Quorum::Holds { index: 1, settled: 2 },
        Quorum::Lacks { index: 3, retry: 4 },
        Quorum::Canvass(LAST),
        Quorum::Vote,
        Quorum::Succeed,
        Quorum::Outdated,
    ];
    let others = [Word::Doubt(LAST), Word::Support, Word::Dismiss, Word::Trouble(Some("t".into()))];
    quorum.map(Word::Quorum).into_iter().chain(others)
}

pub(crate) fn messages() -> Vec<Message> {
    let (secret, keep) = (Secret([7; 32]), Span::from_millis(8));
    let commission = Commission { origin: founder(), charter: charter(), secret, keep, format: 9 };
    let refusals = [
        Unwilling::Closed,
        Unwilling::Unwelcome,
        Unwilling::NoRoom(Size(1)),
        Unwilling::Full,
        Unwilling::TooOld,
    ];
    let (to, pass) = (Stamp { boot: 10, sequence: 11 }, Hash([12; 32]));
    let letters = words().map(|word| Letter { from: SINCE, to, pass, epoch: Epoch(13), word });
    let plain = [
        Keeping::Enlist(commission.into(), Size(14)),
        Keeping::Enlisted(Ok(SINCE)),
        Keeping::Gone(SINCE),
        Keeping::Where,
        Keeping::Deed(deed()),
    ];
    let all = plain.into_iter().chain(refusals.map(|why| Keeping::Enlisted(Err(why))));
    let all = all.chain(letters.map(|letter| Keeping::Seated(letter.into())));
    all.map(|message| Message::MaGate(MaGateMessage::Keeping(JOB, message))).collect()
}
