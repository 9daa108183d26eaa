//! The streams by which a home looks into its running tasks at other sites.

use std::io;

use smartgrid_proto::SiteId;
use smartgrid_proto::message::{Inspect, Inspected};
use smartgrid_proto::wire::Protocol;

use crate::{Network, Stream, Unreachable, frame};

/// The most bytes in a request or an answer: a task's outputs, or a page of tasks' usage.
pub(crate) const MAX_FRAME: usize = 1 << 20;

/// A member's request, awaiting its answer.
#[derive(Debug)]
pub struct InspectCall {
    /// The member.
    pub from: SiteId,
    /// What it asks for.
    pub request: Inspect,
    stream: Stream,
}

impl InspectCall {
    pub(crate) async fn read(from: SiteId, mut stream: Stream) -> io::Result<Self> {
        Ok(Self { from, request: frame::read(&mut stream, MAX_FRAME).await?, stream })
    }

    /// Answers, and gives the stream for what is to follow.
    pub async fn answer(mut self, answer: &Inspected) -> io::Result<Stream> {
        frame::write(&mut self.stream, answer).await.map(|()| self.stream)
    }
}

impl Network {
    /// Asks a site, and gives the stream for what follows its answer.
    pub async fn inspect(
        &self,
        site: SiteId,
        request: &Inspect,
    ) -> Result<(Inspected, Stream), Unreachable> {
        let mut stream = self.open(site, Protocol::Inspect).await?;
        frame::write(&mut stream, request).await?;
        Ok((frame::read(&mut stream, MAX_FRAME).await?, stream))
    }
}
