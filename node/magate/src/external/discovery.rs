//! Resource discovery: the requests that the MaGate leaves for the Nest.

use std::collections::BTreeMap;

use smartgrid_datastore::meet::{Search, Searches};
use smartgrid_proto::Query;
use smartgrid_proto::wire::v1::QueueId;

use crate::context::Context;

/// What is being sought for each queue.
#[derive(Debug, Default)]
pub(crate) struct Discovery(BTreeMap<QueueId, Query>);

impl Discovery {
    /// Makes this the queue's request, in place of any other, and widens it if asked to.
    pub(crate) fn seek(
        &mut self,
        cx: &mut Context,
        queue: QueueId,
        query: Option<Query>,
        widen: bool,
    ) {
        if self.0.get(&queue) != query.as_ref() {
            if let Some(old) = self.0.remove(&queue) {
                cx.store.unset::<Searches>(&old);
            }
            if let Some(query) = query {
                cx.store.set::<Searches>(query.clone(), Search::default());
                self.0.insert(queue, query);
            }
        } else if let Some(query) = query.filter(|_| widen) {
            let round = cx.store.row::<Searches>(&query).map_or(0, |search| search.round + 1);
            cx.store.set::<Searches>(query, Search { round });
        }
    }
}
