//! Asking pilots about their tasks. Each answer comes as a file in the spool.

use std::collections::HashMap;
use std::fs::{self, File};
use std::time::{Duration, Instant};

use smartgrid_proto::{AttemptId, Stream, codec};

use crate::batch::allocation::Allocation;
use crate::batch::messages::{Order, Question};
use crate::batch::spool::AllocationDir;
use crate::local::{Inspection, PeekReply};

/// A pilot that has not answered within this long is taken to have nothing new. Files take longer.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// Who waits for what.
pub(super) enum Asker {
    Log(Stream, u64, PeekReply),
    Other(Inspection),
}

/// The open questions, by their numbers.
#[derive(Default)]
pub(super) struct Peeks(HashMap<u64, (AttemptId, Asker, Instant)>);

impl Asker {
    /// Answers with what the pilot has written, if anything.
    fn answer(self, file: Option<File>) {
        let bytes = |mut file: File| {
            let mut bytes = Vec::new();
            std::io::Read::read_to_end(&mut file, &mut bytes).ok().map(|_| bytes)
        };
        match self {
            Self::Log(.., reply) => _ = reply.send(Some(file.and_then(bytes).unwrap_or_default())),
            Self::Other(Inspection::Usage(reply)) => {
                _ = file
                    .and_then(bytes)
                    .and_then(|it| codec::decode(&it).ok())
                    .map(|it| reply.send(it));
            }
            Self::Other(Inspection::Files(_, reply)) => _ = file.map(|it| reply.send(it)),
        }
    }
}

impl Peeks {
    pub(super) fn ask(&mut self, allocation: &mut Allocation, attempt: AttemptId, asker: Asker) {
        let question = match &asker {
            &Asker::Log(stream, offset, _) => Question::Log(stream, offset),
            Asker::Other(Inspection::Usage(_)) => Question::Usage,
            Asker::Other(Inspection::Files(paths, _)) => Question::Files(paths.clone()),
        };
        let number = getrandom::u64().unwrap_or_default();
        if allocation.runs(attempt)
            && allocation.order(&Order::Peek { number, attempt, question }).is_ok()
        {
            self.0.insert(number, (attempt, asker, Instant::now()));
        } else {
            asker.answer(None);
        }
    }

    pub(super) fn on_answer(&mut self, dir: &AllocationDir, number: u64) {
        if let Some((_, asker, _)) = self.0.remove(&number) {
            asker.answer(File::open(dir.peek(number)).ok());
        }
        _ = fs::remove_file(dir.peek(number));
    }

    /// Gives up on the answers that are late, or whose attempts are no longer held.
    pub(super) fn expire(&mut self, is_held: impl Fn(AttemptId) -> bool) {
        let expired = self.0.extract_if(|_, (attempt, asker, at)| match asker {
            Asker::Other(Inspection::Files(..)) => !is_held(*attempt),
            _ => at.elapsed() > TIMEOUT,
        });
        expired.for_each(|(_, (_, asker, _))| asker.answer(None));
    }
}
