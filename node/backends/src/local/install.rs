//! Installing software, by a task that the rest of the node never hears of.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use smartgrid_proto::{
    Action, Attempt, AttemptId, Content, Ending, HomeTag, Launch, Object, Outcome, Size, Slot,
    Span, TaskIndex, Tree,
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::inputs::Interest;
use super::session::Places;
use super::sharing::Prepared;
use crate::protocol::Task;
use crate::shared::{self, Cache, Failure, Item, Shares, Variables};

/// No job has that many tasks, and the very last index is that of a site check.
const TASK: TaskIndex = TaskIndex(u64::MAX - 1);

/// An installer may write this many times the size of its bundle, and some more.
const GROWTH: u64 = 16;
const MORE_DISK: u64 = 4 << 30;
const MAX_OUTPUT: Size = Size(16 << 20);
/// How many bytes of its output a failure quotes.
const QUOTED: u64 = 600;
/// How often it is asked whether the software is still wanted.
const LOOK: Duration = Duration::from_millis(100);

/// What the session is asked to do with an installer's task.
pub(super) enum InstallOrder {
    Start(Box<Prepared>, mpsc::Sender<Outcome>),
    Cancel(AttemptId),
}

#[derive(Clone)]
pub(super) struct Installer(UnboundedSender<InstallOrder>);

pub(super) fn is_install(attempt: AttemptId) -> bool {
    attempt.attempt.task == TASK
}

/// Sets what a launch cannot say.
pub(super) fn adjust(task: &mut Task) {
    task.command.merges_streams = true;
    task.command.kill_grace = Span::default();
    (task.command.limits.output, task.outputs.limit) = (MAX_OUTPUT, MAX_OUTPUT);
}

impl Installer {
    pub(super) fn new() -> (Self, UnboundedReceiver<InstallOrder>) {
        let (orders, inbox) = unbounded_channel();
        (Self(orders), inbox)
    }

    /// Runs the bundle's script on behalf of a task, and waits for its end.
    pub(super) fn install(
        &self,
        places: &Places,
        task: &Launch,
        bundle: Tree,
        item: &Item,
        interest: &Interest,
    ) -> Result<Variables, Failure> {
        let (launch, (sender, ended)) = (launch(task, bundle, item)?, mpsc::channel());
        let attempt = launch.attempt;
        let prepared =
            Prepared { shares: Shares::of_installer(item.clone()), ..Prepared::new(launch) };
        _ = self.0.send(InstallOrder::Start(prepared.into(), sender));
        let outcome = loop {
            match ended.recv_timeout(LOOK) {
                Ok(outcome) => break outcome,
                Err(RecvTimeoutError::Timeout) if interest.check().is_ok() => {}
                Err(RecvTimeoutError::Timeout) => _ = self.0.send(InstallOrder::Cancel(attempt)),
                Err(error) => return Err(io::Error::other(error).into()),
            }
        };
        let variables = if outcome.ending.is_success() {
            places.account.visit(|| shared::read_variables(&item.files(), places.account.uid))
        } else {
            interest.check()?;
            Err(format!("failed ({})", outcome.ending))
        };
        variables.map_err(|fault| {
            let cause = match last_words(places, attempt.job.home, &outcome) {
                Ok(said) if !said.is_empty() => format!("its installer {fault}: {said}"),
                _ => format!("its installer {fault}"),
            };
            // One that was killed from outside says nothing about the bundle.
            match outcome.ending {
                Ending::Signalled(libc::SIGKILL | libc::SIGTERM) => io::Error::other(cause).into(),
                _ => Failure::Install(cause),
            }
        })
    }
}

/// It has nothing of the task's but its cores and its standing, as other jobs share the result.
fn launch(task: &Launch, bundle: Tree, item: &Item) -> io::Result<Launch> {
    let prefix = item.files().into_os_string().into_string();
    let mut action = Action {
        executable: "./install".into(),
        arguments: vec![prefix.map_err(|_| io::Error::other("its path is not UTF-8"))?],
        project: Some(bundle),
        ..Action::default()
    };
    let Size(size) = Object::total([Object::Tree(bundle)]);
    action.needs.disk = Size(size.saturating_mul(GROWTH).saturating_add(MORE_DISK));
    let number = getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?;
    let attempt = AttemptId { job: task.attempt.job, attempt: Attempt { task: TASK, number } };
    Ok(Launch {
        attempt,
        lane: attempt,
        number: 0,
        work: Arc::new(action.into()),
        slot: Slot { cores: task.slot.cores, ..Slot::default() },
        resume: None,
        max_time: Some(Cache::INSTALL_TIME.into()),
        is_guest: task.is_guest,
    })
}

/// The end of its log, as one line.
fn last_words(places: &Places, home: HomeTag, outcome: &Outcome) -> io::Result<String> {
    let (start, mut end) = (outcome.stdout.size().0.saturating_sub(QUOTED), Vec::new());
    match &outcome.stdout {
        Content::Inline(bytes) => end.extend(&bytes[start as usize..]),
        Content::Stored(blob) => match outcome.attached.get(*blob) {
            Some(bytes) => end.extend(&bytes[start as usize..]),
            None => _ = places.files.read(home, *blob, start)?.read_to_end(&mut end)?,
        },
    }
    let end = String::from_utf8_lossy(&end).replace(char::is_control, " ");
    Ok(Vec::from_iter(end.split_whitespace()).join(" "))
}
