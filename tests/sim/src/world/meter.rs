//! Counts of what a community sends, and of how its links change.

use smartgrid_nest::Nest;
use smartgrid_proto::message::Message;
use smartgrid_proto::{SiteId, codec};

use super::{Node, World};

pub(crate) struct Meter {
    pub(crate) messages: u64,
    /// Of the encoded messages, without the transport's framing.
    pub(crate) bytes: u64,
    ends_changed: usize,
    /// Each node's neighbours when it last acted.
    neighbours: Vec<Vec<SiteId>>,
}

impl Meter {
    pub(crate) fn new(world: &World) -> Self {
        let of = |node: &Node| node.inside().map(|(nest, _)| nest.neighbours().collect());
        let neighbours = world.nodes.iter().map(|node| of(node).unwrap_or_default()).collect();
        Self { messages: 0, bytes: 0, ends_changed: 0, neighbours }
    }

    /// The links made and the links cut, however briefly. Each end counts for half.
    pub(crate) fn link_changes(&self) -> usize {
        self.ends_changed.div_ceil(2)
    }

    pub(super) fn weigh(&mut self, message: &Message) {
        self.messages += 1;
        self.bytes += codec::encode(message).len() as u64;
    }

    pub(super) fn look_at(&mut self, node: usize, nest: &Nest) {
        let before = &mut self.neighbours[node];
        if !nest.neighbours().eq(before.iter().copied()) {
            let after: Vec<_> = nest.neighbours().collect();
            let kept = after.iter().filter(|site| before.contains(site)).count();
            self.ends_changed += before.len() + after.len() - 2 * kept;
            *before = after;
        }
    }
}
