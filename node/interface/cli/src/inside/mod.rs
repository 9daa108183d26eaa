//! The commands that go inside a running task.

pub(crate) mod exec;
pub(crate) mod forward;

use clap::Args;
use smartgrid_api::TaskView;
use smartgrid_proto::{JobId, TaskIndex};

use crate::jobs::logs::find_task;
use crate::jobs::show::counts_in_words;
use crate::{Client, Failure, JobRef, Result};

// A doc comment would become the command's help.
#[derive(Debug, Args)]
pub struct RunningTask {
    /// The job's id, or `last` for the newest at this node
    job: JobRef,
    /// The task, by its index or by its name in a flow, such as count/7 [default: the one that runs]
    #[arg(long, value_name = "TASK")]
    task: Option<String>,
}

impl RunningTask {
    async fn find(&self, client: &Client) -> Result<(JobId, TaskIndex)> {
        let status = client.status(self.job).await?;
        let job = status.id;
        if let Some(name) = &self.task {
            return Ok((job, find_task(client, job, name).await?));
        }
        let running: Vec<TaskView> =
            client.get_job(JobRef::Id(job), "/tasks?state=running&limit=2").await?;
        match &running[..] {
            [task] => Ok((job, task.index)),
            [] => Err(Failure::bad_input(format!(
                "no task of job {job} is running: {}",
                counts_in_words(status.tasks)
            ))
            .hint(format!("`smartgrid explain {job}` says why"))),
            [first, ..] => {
                Err(Failure::bad_input(format!("several tasks of job {job} are running"))
                    .hint(format!("name one, as in --task {}", first.index)))
            }
        }
    }
}
