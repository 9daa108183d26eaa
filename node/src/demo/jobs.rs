//! The demo's jobs. Each is checked against its known answer.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use smartgrid_api::{JobView, SubmitRequest, TaskView};
use smartgrid_cli::{Client, Failure, LogManner, LogSelection, TextTable, copy_logs};
use smartgrid_proto::{Action, FileEntry, FileKind, Job, JobState, Step, Sweep, TaskIndex};

/// The last site's label.
pub(super) const LABEL: (&str, &str) = ("licence", "sorter");

const TIMEOUT: Duration = Duration::from_secs(120);

/// Prints how many primes lie in the task's block of a thousand numbers.
const COUNT_PRIMES: &str = r#"
n=$((SMARTGRID_TASK * 1000 - 999)) count=0
while [ $n -le $((SMARTGRID_TASK * 1000)) ]; do
    d=2
    while [ $((d * d)) -le $n ] && [ $((n % d)) -ne 0 ]; do d=$((d + 1)); done
    [ $n -gt 1 ] && [ $((d * d)) -gt $n ] && count=$((count + 1))
    n=$((n + 1))
done
echo "$count primes"
"#;
const PRIMES: [u32; 10] = [168, 135, 127, 120, 119, 114, 117, 107, 110, 112];

pub(super) struct Example {
    pub(super) title: &'static str,
    step: Step,
    /// Sent along as the task's standard input.
    input: Option<&'static str>,
    /// What each task must print.
    answers: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) job: JobView,
    tasks: Vec<TaskView>,
    outputs: Vec<String>,
    pub(super) is_right: bool,
}

pub(super) fn shell(script: &str) -> Action {
    let arguments = vec!["-c".into(), script.into()];
    Action { executable: "/bin/sh".into(), arguments, ..Action::default() }
}

impl Example {
    pub(super) fn all() -> [Self; 3] {
        let mut sort = shell("sort | tr '\\n' ' '");
        sort.stdin = "words.txt".parse().ok();
        sort.needs.require.insert(LABEL.0.into(), LABEL.1.into());
        [
            Self {
                title: "One command",
                step: shell("echo hello").into(),
                input: None,
                answers: vec!["hello".into()],
            },
            Self {
                title: "The primes up to 10,000, in ten tasks",
                step: Step {
                    sweep: "1-10".parse().ok().map(Sweep::Array),
                    ..shell(COUNT_PRIMES).into()
                },
                input: None,
                answers: PRIMES.map(|count| format!("{count} primes")).into(),
            },
            Self {
                title: "A file sorted at the one site that has the licence",
                step: sort.into(),
                input: Some("nest\nant\nswarm\ncolony\n"),
                answers: vec!["ant colony nest swarm".into()],
            },
        ]
    }

    pub(super) async fn run(&self, client: &Client) -> Result<Report, Failure> {
        let mut step = self.step.clone();
        let stdin = step.action().and_then(|action| action.stdin.clone());
        if let Some((input, path)) = self.input.zip(stdin) {
            let blob = client.upload(input.as_bytes()).await?;
            let kind = FileKind::File { blob, executable: false };
            step.inputs = [FileEntry::new(path, kind)].into();
        }
        let job = Job { name: Some(self.title.into()), ..step.into() };
        let id = client
            .submit(&SubmitRequest { job, owner: None, idempotency_key: None, resume: None })
            .await?
            .id;
        let job = client.wait(id, Some(TIMEOUT)).await?;

        let tasks = client.tasks(id, TaskIndex(0)).await?;
        let mut outputs = Vec::new();
        for task in &tasks {
            let mut output = Vec::new();
            let which = LogSelection::Task(task.index);
            copy_logs(
                client,
                id,
                which,
                LogManner::default(),
                [&mut output, &mut tokio::io::stderr()],
            )
            .await?;
            outputs.push(String::from_utf8_lossy(&output).trim().to_owned());
        }
        let is_right = job.state == JobState::Succeeded && outputs == self.answers;
        Ok(Report { job, tasks, outputs, is_right })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        TextTable::of(&Vec::from_iter(self.tasks.iter().zip(&self.outputs)))
            .column("", |_| "")
            .column("TASK", |(task, _)| task.index)
            .column("RAN AT", |(task, _)| task.site.as_ref().map_or("-", |site| site.as_str()))
            .column("STATE", |(task, _)| task.state)
            .column("OUTPUT", |(task, output)| task.reason.as_ref().unwrap_or(output))
            .fmt(f)
    }
}
