//! How much memory a node takes, by what the allocator gets back when it is dropped.

use std::alloc::System;

use cap::Cap;
use smartgrid_datastore::meet::{OwnAdvert, Sites};
use smartgrid_proto::{Advert, Signed, codec};

use super::{Node, World};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

impl World {
    /// The mean bytes that a running node holds in its Nest, its MaGate, its store and its disk.
    ///
    /// Simulated nodes share one copy of each advert, and real ones cannot. So each is charged for
    /// a decoded copy of every advert that it knows.
    pub(crate) fn into_memory_per_node(mut self) -> usize {
        self.nodes.retain(|node| node.daemon.is_some());
        // These keep the shared copies from being freed with the last node that knows them.
        let adverts: Vec<_> = self.nodes.iter().flat_map(known_adverts).cloned().collect();
        let copy = |advert| codec::decode::<Signed<Advert>>(&codec::encode(advert));
        let mut bytes: usize = adverts.iter().map(|advert| weight(copy(advert))).sum();
        for node in &mut self.nodes {
            let daemon = node.daemon.take().expect("only running nodes are left");
            let disk = std::mem::take(&mut node.disk);
            bytes += weight((daemon.nest, daemon.magate, daemon.store, disk));
        }
        bytes / self.nodes.len().max(1)
    }
}

fn known_adverts(node: &Node) -> impl Iterator<Item = &Signed<Advert>> {
    node.inside().into_iter().flat_map(|(_, store)| {
        store.rows::<Sites>().map(|(_, site)| &site.advert).chain(store.row::<OwnAdvert>(&()))
    })
}

fn weight<T>(item: T) -> usize {
    // An allocation that nothing reads may be optimised away.
    let item = std::hint::black_box(item);
    let before = HEAP.allocated();
    drop(item);
    size_of::<T>() + before - HEAP.allocated()
}
