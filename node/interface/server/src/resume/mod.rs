//! Resuming a job: a new one takes over each of its results whose task is the same.

pub(crate) mod earlier;
pub(crate) mod forecast;
mod numbers;
mod reasons;

use std::sync::Arc;

use smartgrid_api::{MAX_PAGE, Submitted};
use smartgrid_magate::{Reusable, Submission};
use smartgrid_proto::{JobId, codec};
use tokio::task::spawn_blocking;

use self::earlier::Earlier;
use crate::http::own_api::OwnApi;
use crate::http::wait;
use crate::{Node, Result};

/// The most bytes of results that are stored at a time.
const MAX_BYTES: usize = 4 << 20;

/// Accepts a job that has been checked, with copies of an earlier job's results.
pub(crate) async fn submit(
    node: &Arc<Node>,
    api: &OwnApi,
    earlier: JobId,
    mut submission: Submission,
) -> Result<Submitted> {
    if node.scheduler.precheck(&submission).await?.is_some() {
        return node.scheduler.submit(submission, None, node.room.is_short()).await;
    }
    let earlier = Earlier::open(node, api, earlier, &submission, true).await?;
    let (id, shared) = (node.scheduler.reserve(&submission).await?, Arc::clone(node));
    let copied = spawn_blocking(move || {
        submission.resumes = Some(numbers::resumes(&shared, earlier.id(), &submission.plan).into());
        copy_results(&shared, earlier, id).map(|()| submission)
    });
    let submitted =
        async { node.scheduler.submit(copied.await??, Some(id), node.room.is_short()).await };
    let submitted = submitted.await;
    node.scheduler.withdraw_reuse(id).await?;
    submitted
}

fn copy_results(node: &Node, mut earlier: Earlier, to: JobId) -> Result<()> {
    let (mut page, mut bytes) = (Vec::<Reusable>::new(), 0);
    while let Some((_, result)) = earlier.next_result(node)? {
        bytes += codec::length(&result);
        page.push(result);
        if page.len() == MAX_PAGE || bytes > MAX_BYTES {
            wait(node.scheduler.offer_reuse(to, std::mem::take(&mut page)))?;
            bytes = 0;
        }
    }
    wait(node.scheduler.offer_reuse(to, page))
}
