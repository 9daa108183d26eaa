//! Scripts for Slurm's `sbatch`. `docs/sbatch.md` says what each directive becomes.
//!
//! The job runs `start.sh`, which gives the script Slurm's variables, its log files and `srun`.

mod advice;
mod directives;
mod options;
mod request;
mod values;

use smartgrid_proto::{Job, RelPath, Size, Step, Sweep, template};

use self::request::Request;
use crate::{Builder, Lowered, Result, program_name};

/// Where a task is sent the user's script.
pub const SCRIPT: &str = ".sbatch/script";
const START: &str = ".sbatch/start";
const RUNTIME: [(&str, &str); 2] =
    [(START, include_str!("start.sh")), (".sbatch/srun", include_str!("srun.sh"))];

/// The variables that describe an array, of which the first is a task's own number.
const ARRAY_VARIABLES: [&str; 5] = [
    "SLURM_ARRAY_TASK_ID",
    "SLURM_ARRAY_TASK_COUNT",
    "SLURM_ARRAY_TASK_MIN",
    "SLURM_ARRAY_TASK_MAX",
    "SLURM_ARRAY_TASK_STEP",
];

pub(crate) fn recognises(text: &str) -> bool {
    text.trim_start().starts_with("#!")
        && text.lines().any(|line| line.starts_with(directives::PREFIX))
}

pub(crate) fn lower(text: &str) -> Result<Lowered> {
    let (mut builder, mut lowered) = (Builder::default(), Lowered::default());
    let words = directives::words(text, &mut builder)?;
    let request = Request::read(&options::parse(words)?, &mut builder)?;
    request.ask_for_resources(&mut builder);
    builder.warnings.extend(advice::about(text));

    let path = |text: &str| text.parse::<RelPath>().expect("it is a plain path");
    builder.add_text(0, path(SCRIPT), &without_login_shell(text.trim_start()))?;
    RUNTIME.iter().try_for_each(|(name, text)| builder.add_text(0, path(name), text))?;
    builder.sent.project = Some(".".into());
    let action = &mut builder.action;
    (action.executable, action.arguments) = ("/bin/sh".into(), vec![START.into()]);
    action.outputs = vec![path("*"), path(".*")];
    (action.optional_outputs, action.merge_outputs) = (true, true);
    builder.validate(0)?;

    request.name.iter().try_for_each(|&(offset, ref name)| lowered.name(offset, name))?;
    let (array, max_running) = request.array.unzip();
    let step = Step::from(std::mem::take(&mut builder.action));
    let (sweep, max_running) = (array.map(Sweep::Array), max_running.flatten());
    lowered.add(Step { sweep, max_running, ..step }, builder);
    describe_job(&mut lowered.job, false);
    Ok(lowered)
}

/// Sets the variables that tell a script of its job. Call it again once options have changed that
/// job, and say whether they have set its memory.
pub fn describe_job(job: &mut Job, has_new_memory: bool) {
    let Some(step) = job.steps.first_mut() else { return };
    let array = step.sweep.as_ref().and_then(|sweep| Some((sweep, sweep.count()?)));
    let array = array.filter(|&(_, count)| count > 0).map(|(sweep, count)| {
        let (first, last) = (sweep.number(0), sweep.number(count - 1));
        let stride = (last - first) / (count - 1).max(1);
        let is_even = count > 1 && sweep.number(1) - first == stride;
        [count, first, last, if is_even { stride } else { 1 }].map(|it| it.to_string())
    });
    let Some(action) = step.action_mut() else { return };
    let (env, needs) = (&mut action.env, &mut action.needs);
    if let Some(figures) = array {
        let values = ["{{task}}".into()].into_iter().chain(figures);
        env.extend(ARRAY_VARIABLES.map(String::from).into_iter().zip(values));
    }
    env.extend(job.name.iter().map(|name| ("SLURM_JOB_NAME".into(), template::escape(name))));
    if has_new_memory {
        env.remove(request::MEMORY_PER_CPU);
    }
    match env.get(request::MEMORY_PER_CPU).and_then(|mebibytes| mebibytes.parse::<u64>().ok()) {
        Some(each) => needs.memory = Size(each.saturating_mul(u64::from(needs.cores) << 20)),
        None if needs.memory.0 > 0 => {
            env.insert("SLURM_MEM_PER_NODE".into(), (needs.memory.0 >> 20).to_string());
        }
        None => {}
    }
    if needs.gpus > 0 {
        env.insert("SLURM_GPUS_ON_NODE".into(), needs.gpus.to_string());
    }
}

/// A login shell is there to find a cluster's modules. At a site it would reset the task's `PATH`.
fn without_login_shell(script: &str) -> String {
    let (line, rest) = script.split_once('\n').unwrap_or((script, ""));
    let words = Vec::from_iter(line[2..].split_whitespace());
    if !words.iter().any(|word| matches!(program_name(word), "sh" | "bash" | "ksh" | "zsh")) {
        return script.into();
    }
    let without_l = |word: &&str| match *word {
        "--login" | "-l" => None,
        word if word.starts_with('-') && !word.starts_with("--") => Some(word.replace('l', "")),
        word => Some(word.to_owned()),
    };
    format!("#!{}\n{rest}", Vec::from_iter(words.iter().filter_map(without_l)).join(" "))
}
