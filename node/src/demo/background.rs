//! Light work that keeps moving between the demo's sites, so that there is something to watch.
//!
//! It is one long job, and so leaves the name `last` to the user's own. Its tasks only sleep,
//! longer at some sites than at others, which gives the home something to learn.

use smartgrid_api::SubmitRequest;
use smartgrid_cli::{Client, Failure};
use smartgrid_proto::{Array, Job, JobId, Step, Sweep};

use super::jobs::shell;

const SLEEP_SCRIPT: &str = r#"
case $SMARTGRID_SITE in *[258]) extra=2 ;; *) extra=0 ;; esac
seconds=$((2 + SMARTGRID_TASK % 3 + extra))
echo "task $SMARTGRID_TASK sleeps for $seconds s at $SMARTGRID_SITE"
sleep $seconds
"#;

/// The tasks for each slot that the job uses. They last about six hours.
const ROUNDS: u32 = 6000;
const MAX_AT_ONCE: u32 = 16;

/// Submits it. It takes at most half of the community's cores, and gives way to any other job.
pub(super) async fn start(client: &Client) -> Result<JobId, Failure> {
    let cores: u32 = client.sites().await?.iter().map(|site| site.cores).sum();
    let at_once = (cores / 2).clamp(1, MAX_AT_ONCE);
    let step = Step {
        sweep: Some(Sweep::Array(Array::run(1, u64::from(at_once * ROUNDS)))),
        max_running: Some(at_once),
        ..shell(SLEEP_SCRIPT).into()
    };
    let job = Job { name: Some("Light work to watch".into()), priority: -1, ..step.into() };
    Ok(client
        .submit(&SubmitRequest { job, owner: None, idempotency_key: None, resume: None })
        .await?
        .id)
}
