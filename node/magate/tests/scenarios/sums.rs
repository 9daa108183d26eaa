//! Jobs written in TOML, whose programs compute with the sizes of their files.

use std::cell::Cell;
use std::rc::Rc;

use smartgrid_formats::{Files, read_job};
use smartgrid_magate::{Status, TaskState};
use smartgrid_proto::{Blob, Ending, FileEntry, FileKind, Hash, Job, JobId, Launch, Outcome, Size};

use crate::world::{World, cores};

struct NoFiles;

impl Files for NoFiles {
    fn read(&self, _: &str) -> Result<Vec<u8>, String> {
        Err("there are none".into())
    }

    fn glob(&self, _: &str) -> Result<Vec<String>, String> {
        Ok(Vec::new())
    }
}

pub(crate) fn job(file: &str) -> Job {
    read_job(file.as_bytes(), &NoFiles, None)
        .unwrap_or_else(|it| panic!("{}", it.render("job")))
        .job
}

pub(crate) fn file(path: &str, size: u64) -> FileEntry {
    let blob = Blob { hash: Hash::of(&size.to_le_bytes()), size: Size(size) };
    FileEntry::new(path.parse().unwrap(), FileKind::File { blob, executable: false })
}

pub(crate) fn sum(files: &[FileEntry]) -> u64 {
    files.iter().filter_map(FileEntry::blob).map(|blob| blob.size.0).sum()
}

/// What `mix` makes of the sum of its inputs.
pub(crate) fn mix(sum: u64, number: u64) -> u64 {
    (sum * 3 + number) % 7 + 1
}

/// A world whose `flaky` tasks fail for as long as the flag is set.
pub(crate) fn world<const N: usize>(sites: [u32; N]) -> (World, Rc<Cell<bool>>) {
    let (mut world, is_failing) = (World::new(sites.map(cores)), Rc::new(Cell::new(true)));
    let flag = Rc::clone(&is_failing);
    world.program = Box::new(move |site, launch| run(site, launch, flag.get()));
    (world, is_failing)
}

/// An argument is how many milliseconds it runs. Each output has the size of its result.
fn run(
    site: usize,
    Launch { work, number, attempt, .. }: &Launch,
    is_failing: bool,
) -> (u64, Outcome) {
    let (action, sum) = (&work.action, sum(&work.inputs));
    let no = |is_yes: bool| i32::from(!is_yes);
    let mut outputs =
        Vec::from_iter(action.all_outputs().map(|it| file(it.as_str(), mix(sum, *number))));
    let code = match action.executable.as_str() {
        "mix" => 0,
        "flaky" => 3 * i32::from(is_failing),
        "flaky-when-odd" => 3 * i32::from(is_failing && (sum + number) % 2 == 1),
        "is-large" => no(sum > 3),
        "is-early" => no(action.env["round"].parse::<u64>().unwrap() < 3),
        "is-site-2" => no(site == 2),
        "halve" => {
            outputs = vec![file("parts/a/v", sum / 2), file("parts/b", sum - sum / 2)];
            0
        }
        other => panic!("there is no program {other}"),
    };
    let millis = action.arguments.first().map(|millis| millis.parse().unwrap());
    let uneven = attempt.attempt.task.0.wrapping_mul(37) % 90;
    (millis.unwrap_or(uneven), Outcome { outputs, ..Outcome::bare(Ending::Exited(code)) })
}

/// Waits for a job's end, and makes sure that its tally is that of its list.
#[track_caller]
pub(crate) fn finish(world: &mut World, job: JobId) -> Status {
    let (status, tasks) = (world.finish(job), world.tasks(job));
    let count = |state: TaskState| tasks.iter().filter(|task| task.state == state).count() as u64;
    let listed =
        [TaskState::Succeeded, TaskState::Failed, TaskState::Skipped, TaskState::Cancelled];
    let tally = status.tally;
    assert_eq!(listed.map(count), [tally.succeeded, tally.failed, tally.skipped, tally.cancelled]);
    assert_eq!((tasks.len() as u64, tally.waiting(), tally.running), (tally.total, 0, 0));
    status
}

pub(crate) fn retry(world: &mut World, job: JobId) {
    let mark = world.with(0, |magate, store, now| {
        magate.retry(store, now, job, Default::default()).unwrap();
        store.mark()
    });
    world.run_until(|world| world.daemon(0).1.is_durable(mark));
}
