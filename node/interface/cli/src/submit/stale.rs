//! Finding out whether a job's files on this machine have changed since it was submitted.

use std::collections::BTreeSet;
use std::{env, fs};

use smartgrid_proto::{Difference, Hash, Job, Step};
use smartgrid_staging::Staging;

use super::invocation::Invocation;
use super::options::JobOptions;
use super::prepare::{Unstaged, read_job_file, unstaged};
use super::{stdin, upload};
use crate::Result;

/// What has changed, in words. It enters the job's directory, and finds nothing if that is not here.
pub(crate) fn changes(job: &Job) -> BTreeSet<String> {
    let Some((invocation, true)) = Invocation::of(job) else { return BTreeSet::new() };
    if env::set_current_dir(&invocation.directory).is_err() {
        return BTreeSet::new();
    }
    let lists = invocation.package_lists.iter();
    let lists =
        lists.filter(|&(path, hash)| !fs::read(path).is_ok_and(|it| Hash::of(&it) == *hash));
    let mut changes = BTreeSet::from_iter(lists.map(|(path, _)| path.display().to_string()));
    match read_again(invocation) {
        Ok(Some(now)) if now.steps.len() != job.steps.len() => {
            _ = changes.insert("its steps".into())
        }
        Ok(Some(now)) => {
            let has_stdin = stdin::was_sent_with(job);
            let pairs = job.steps.iter().zip(&now.steps);
            changes.extend(pairs.flat_map(|(before, now)| of_step(before, now, has_stdin)));
        }
        Ok(None) => {}
        Err(failure) => _ = changes.insert(failure.to_string()),
    }
    changes
}

/// It downloads nothing, and leaves the software out.
fn read_again(Invocation { files, command, options, .. }: Invocation) -> Result<Option<Job>> {
    let options = JobOptions::from_given(options)?;
    if options.reads_stdin() {
        return Ok(None);
    }
    let Unstaged { mut job, sent, base, .. } = unstaged(&files, &command, options, read_job_file)?;
    let (staging, _) = Staging::find(&base, &mut job, &sent, &mut Err)?;
    upload::hash_local_files(&mut job, &staging).map(|()| Some(job))
}

fn of_step(before: &Step, now: &Step, has_stdin: bool) -> Vec<String> {
    let entries = now.inputs.iter().chain(&*now.stock);
    let urls = BTreeSet::from_iter(
        entries.filter(|it| it.blob() == Some(upload::NOT_DOWNLOADED)).map(|it| &it.path),
    );
    let of = if now.name == Default::default() {
        String::new()
    } else {
        format!(" of step {}", now.name)
    };
    let in_words = |difference| match difference {
        Difference::Software => None,
        Difference::Command if has_stdin => None,
        Difference::Input(path, _) if urls.contains(&path) || path.as_str() == stdin::NAME => None,
        Difference::Input(path, _) => Some(path.to_string()),
        Difference::Project(_) => Some("its project".into()),
        Difference::Variable(name) => Some(format!("the variable {name}")),
        Difference::Command | Difference::Outputs => Some(format!("the command{of}")),
    };
    let values = (before.sweep != now.sweep).then(|| format!("the values{of}"));
    now.differences(before).into_iter().filter_map(in_words).chain(values).collect()
}
