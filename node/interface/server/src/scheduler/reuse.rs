//! Giving a job the results of an earlier one, before it is accepted.

use smartgrid_magate::{Reusable, Submission};
use smartgrid_proto::JobId;

use super::Scheduler;
use super::jobs::check_rights;
use crate::Result;

impl Scheduler {
    /// Fails if a submission names what is not its user's. Gives its job if it is a repeat.
    pub(crate) async fn precheck(&self, submission: &Submission) -> Result<Option<JobId>> {
        let submission = submission.clone();
        self.try_ask(move |magate, store, _| {
            if let Some(user) = &submission.user {
                check_rights(magate, store, &user.name, submission.plan.job())?;
            }
            Ok(submission.earlier_job(store)?)
        })
        .await
    }

    /// The id for a job that is about to be submitted.
    pub(crate) async fn reserve(&self, submission: &Submission) -> Result<JobId> {
        let like = submission.clone();
        Ok(self.ask(move |magate, store, now| magate.reserve(store, now, &like)).await??)
    }

    pub(crate) async fn offer_reuse(&self, id: JobId, results: Vec<Reusable>) -> Result<()> {
        self.ask(move |magate, store, _| magate.offer_reuse(store, id, &results)).await
    }

    pub(crate) async fn withdraw_reuse(&self, id: JobId) -> Result<()> {
        Ok(self.ask(move |magate, store, _| magate.withdraw_reuse(store, id)).await??)
    }
}
