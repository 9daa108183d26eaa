//! Resource discovery: the requests that the MaGate leaves for the Nest.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{Search, Searches, Sites};
use smartgrid_proto::Query;
use smartgrid_proto::message::QueueId;

use crate::context::Context;

/// What is being sought for each queue. Queues that seek the same share one search.
#[derive(Debug, Default)]
pub(crate) struct Discovery {
    sought: BTreeMap<QueueId, Query>,
    seekers: BTreeMap<Query, BTreeSet<QueueId>>,
}

impl Discovery {
    /// Makes this the queue's request, in place of any other. It is widened if the oldest queue
    /// that shares it asks, so that many queues cost no more than one.
    pub(crate) fn seek(
        &mut self,
        cx: &mut Context,
        queue: QueueId,
        query: Option<Query>,
        widen: bool,
    ) {
        let query = query.map(|query| generalised(cx.store, query));
        if self.sought.get(&queue) != query.as_ref() {
            self.leave(cx.store, queue);
            query.into_iter().for_each(|query| self.join(cx.store, queue, query));
        } else if let Some(query) = query
            && widen
            && self.seekers[&query].first() == Some(&queue)
        {
            let round = cx.store.row::<Searches>(&query).map_or(0, |search| search.round + 1);
            cx.store.set::<Searches>(query, Search { round });
        }
    }

    fn join(&mut self, store: &mut Store, queue: QueueId, query: Query) {
        let seekers = self.seekers.entry(query.clone()).or_default();
        if seekers.is_empty() {
            store.set::<Searches>(query.clone(), Search::default());
        }
        seekers.insert(queue);
        self.sought.insert(queue, query);
    }

    fn leave(&mut self, store: &mut Store, queue: QueueId) {
        let Some(query) = self.sought.remove(&queue) else { return };
        let seekers = self.seekers.get_mut(&query).expect("what is sought has seekers");
        seekers.remove(&queue);
        if seekers.is_empty() {
            self.seekers.remove(&query);
            store.unset::<Searches>(&query);
        }
    }
}

/// Many queues differ only in their time limit, so a search for room leaves that out unless it
/// rules out a known site. Should the search find such a site, the next one states the limit.
fn generalised(store: &Store, mut query: Query) -> Query {
    if let Query::Free(needs) = &mut query {
        let mut limits = store.rows::<Sites>().filter_map(|(_, it)| it.advert.capacity.max_time);
        needs.time = needs.time.filter(|&time| limits.any(|limit| limit < time));
    }
    query
}
