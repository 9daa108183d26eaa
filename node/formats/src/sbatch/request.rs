//! What a script's directives ask for. Of two that say the same thing, the later counts.

use smartgrid_proto::{Array, RelPath, Size, template};

use super::options::Directive;
use super::values;
use crate::{Builder, ReadError, Result};

/// Holds the mebibytes for each core, if that is how memory was asked for.
pub(super) const MEMORY_PER_CPU: &str = "SLURM_MEM_PER_CPU";

/// The options that change what a job means and cannot be honoured, each with what to do instead.
const REFUSED: [(&[&str], &str); 10] = [
    (&["dependency"], "remove it, and submit with --after JOB"),
    (&["begin", "deadline"], "remove it, and submit the job when it is due"),
    (&["hold"], "remove it; `smartgrid hold` stops a job's further tasks"),
    (
        &["signal"],
        "remove it; with --checkpoint, a task that must leave its site goes on elsewhere",
    ),
    (&["container", "container-id"], "remove it, and submit with --image NAME"),
    (&["bb", "bbf"], "remove it, and send files with --data"),
    (&["export-file"], "remove it, and submit with --env NAME=VALUE"),
    (&["wrap"], "put the command into the script"),
    (&["test-only"], "remove it; `smartgrid check` shows what would run"),
    (&["uid", "gid", "gpus-per-socket", "tres-per-task"], "remove it"),
];

const ONE_MACHINE: &str = "a script runs on one machine; ask for one node, or start an MPI program \
                           with `smartgrid submit --processes N --machines M -- PROGRAM`";

/// What an amount is for.
#[derive(Clone, Copy, PartialEq)]
enum Per {
    Job,
    Task,
    Cpu,
    Gpu,
}

#[derive(Default)]
pub(super) struct Request {
    pub(super) name: Option<(usize, String)>,
    pub(super) array: Option<(Array, Option<u32>)>,
    /// The fewest, with where that is written.
    nodes: Option<(usize, u32)>,
    tasks: Option<u32>,
    tasks_per_node: Option<(usize, u32)>,
    tasks_per_gpu: Option<u32>,
    cpus: Option<(u32, Per)>,
    least_cpus: u32,
    /// Whether all tasks share the CPUs of one.
    overcommits: bool,
    gpus: Option<(u32, Per)>,
    /// In mebibytes.
    memory: Option<(u64, Per)>,
    /// What has no meaning at another site, with where it is written.
    ignored: Vec<(usize, String)>,
}

impl Request {
    /// What needs no arithmetic goes straight into the builder.
    pub(super) fn read(directives: &[Directive], builder: &mut Builder) -> Result<Self> {
        let mut request = Self::default();
        for directive @ Directive { offset, name, value } in directives {
            if let Some((_, hint)) = REFUSED.iter().find(|(names, _)| names.contains(name)) {
                builder.unsupported.push(directive.refusal(hint));
                continue;
            }
            request.take(directive, builder).map_err(|expected| {
                ReadError::new(*offset, format!("--{name} cannot be {value:?}"))
                    .hint(format!("expected {expected}"))
            })?;
        }
        if let Some(&(offset, _)) = request.ignored.first() {
            let mut all = Vec::from_iter(request.ignored.iter().map(|(_, what)| what.as_str()));
            all.sort_unstable();
            all.dedup();
            let message = format!("ignoring what belongs to one cluster: {}", all.join(", "));
            builder.warnings.push(ReadError::new(offset, message));
        }
        Ok(request)
    }

    /// Fails with what the value should have been.
    fn take(&mut self, directive: &Directive, builder: &mut Builder) -> Result<(), &'static str> {
        let &Directive { offset, name, ref value } = directive;
        let count = || values::count(value);
        match name {
            "job-name" => self.name = Some((offset, value.clone())),
            "array" => {
                let array = Array::parse_with_limit(value.trim_matches(['[', ']']));
                self.array = Some(array.map_err(|_| "numbers such as 1-100, 1,3,7 or 0-100:5%10")?);
            }
            "nodes" => {
                let fewest = value.split(['-', ',']).next().unwrap_or_default();
                self.nodes = Some((offset, values::count(fewest)?));
            }
            "ntasks" => self.tasks = Some(count()?),
            "ntasks-per-node" | "tasks-per-node" => self.tasks_per_node = Some((offset, count()?)),
            "ntasks-per-gpu" => self.tasks_per_gpu = Some(count()?),
            "cpus-per-task" => self.cpus = Some((count()?, Per::Task)),
            "cpus-per-gpu" => self.cpus = Some((count()?, Per::Gpu)),
            "mincpus" => self.least_cpus = count()?,
            "overcommit" => self.overcommits = true,
            "mem" if values::mebibytes(value) == Ok(0) => {
                self.memory = None;
                self.ignored.push((offset, "--mem=0, for all of a node's memory".into()));
            }
            "mem" => self.memory = Some((values::mebibytes(value)?, Per::Job)),
            "mem-per-cpu" => self.memory = Some((values::mebibytes(value)?, Per::Cpu)),
            "mem-per-gpu" => self.memory = Some((values::mebibytes(value)?, Per::Gpu)),
            "gpus" | "gpus-per-node" => self.take_gpus(offset, value.split(','), Per::Job)?,
            "gpus-per-task" => self.take_gpus(offset, value.split(','), Per::Task)?,
            "gres" => self.take_generic_resources(offset, value)?,
            "time" => builder.action.needs.time = values::time(value)?,
            "requeue" | "no-requeue" => builder.action.at_most_once = name == "no-requeue",
            "output" | "error" | "input" | "chdir" => take_path(directive, builder),
            "open-mode" if value.starts_with(['a', 'A']) => {
                set(builder, "SBATCH_OPEN_MODE", "append")
            }
            "open-mode" => _ = builder.action.env.remove("SBATCH_OPEN_MODE"),
            "export" => take_variables(directive, builder),
            "ignore-pbs" | "parsable" | "quiet" | "verbose" => {}
            _ => self.ignored.push((offset, format!("--{name}"))),
        }
        Ok(())
    }

    fn take_gpus<'a>(
        &mut self,
        offset: usize,
        kinds: impl IntoIterator<Item = &'a str>,
        per: Per,
    ) -> Result<(), &'static str> {
        let mut all = 0_u32;
        for kind in kinds {
            let (count, has_type) = values::gpus(kind)?;
            all = all.saturating_add(count);
            self.ignored.extend(has_type.then(|| (offset, "the type of GPU".into())));
        }
        self.gpus = Some((all, per));
        Ok(())
    }

    fn take_generic_resources(&mut self, offset: usize, list: &str) -> Result<(), &'static str> {
        let mut gpus = Vec::new();
        for resource in list.split(',').map(|it| it.trim_start_matches("gres/")) {
            match resource.split_once(':').unwrap_or((resource, "1")) {
                ("gpu", kind) => gpus.push(kind),
                // Shares of a GPU.
                ("mps" | "shard", _) => gpus.push("1"),
                (other, _) => self.ignored.push((offset, format!("--gres={other}"))),
            }
        }
        if gpus.is_empty() { Ok(()) } else { self.take_gpus(offset, gpus, Per::Job) }
    }

    pub(super) fn ask_for_resources(&self, builder: &mut Builder) {
        let per_node = self.tasks_per_node.map(|(_, tasks)| tasks);
        let of_gpus =
            self.tasks_per_gpu.zip(self.gpus).map(|(it, (gpus, _))| it.saturating_mul(gpus));
        let stated = self.tasks.or(per_node).or(of_gpus).filter(|&tasks| tasks > 0);
        let tasks = stated.unwrap_or(1);
        let spread = self.tasks_per_node.map(|(offset, each)| (offset, tasks.div_ceil(each)));
        if let Some((offset, nodes)) = self.nodes.into_iter().chain(spread).find(|it| it.1 > 1) {
            let refusal = ReadError::new(offset, format!("this asks for {nodes} nodes"));
            builder.unsupported.push(refusal.hint(ONE_MACHINE));
        }

        let times = |(amount, per): (u32, Per), gpus: u32| match per {
            Per::Task => amount.saturating_mul(tasks),
            Per::Gpu => amount.saturating_mul(gpus).max(tasks),
            Per::Job | Per::Cpu => amount,
        };
        let gpus = match self.gpus {
            Some(gpus) => times(gpus, 0),
            None => self.tasks_per_gpu.map_or(0, |each| tasks.div_ceil(each)),
        };
        let cpus = self.cpus.unwrap_or((1, Per::Task));
        let cores = if self.overcommits { cpus.0 } else { times(cpus, gpus) }.max(self.least_cpus);
        (builder.action.needs.cores, builder.action.needs.gpus) = (cores, gpus);
        match self.memory {
            Some((each, Per::Cpu)) => set(builder, MEMORY_PER_CPU, &each.to_string()),
            Some((each, per)) => {
                let count = if per == Per::Gpu { gpus } else { 1 };
                builder.action.needs.memory = Size(each.saturating_mul(u64::from(count) << 20));
            }
            None => {}
        }

        let per_task = self.cpus.filter(|it| it.1 == Per::Task).map(|it| it.0);
        for (name, value) in [
            ("SLURM_NTASKS", stated),
            ("SLURM_NTASKS_PER_NODE", per_node),
            ("SLURM_CPUS_PER_TASK", per_task),
        ] {
            value.into_iter().for_each(|value| set(builder, name, &value.to_string()));
        }
    }
}

impl Directive {
    fn refusal(&self, hint: &str) -> ReadError {
        ReadError::new(self.offset, format!("--{} cannot be honoured", self.name)).hint(hint)
    }
}

fn set(builder: &mut Builder, name: &str, value: &str) {
    builder.action.env.insert(name.into(), template::escape(value));
}

/// Only what is below the directory of the submission is at a site, and comes home.
fn take_path(directive: &Directive, builder: &mut Builder) {
    let (variable, path) = (format!("SBATCH_{}", directive.name.to_uppercase()), &*directive.value);
    let is_inside = path.parse::<RelPath>().is_ok() || matches!(path, "." | "./");
    match directive.name {
        "output" | "error" if path.ends_with('/') => {
            builder.unsupported.push(directive.refusal("name a file in that directory"));
        }
        _ if is_inside || path == "/dev/null" => set(builder, &variable, path),
        "output" | "error" => {
            let name = path.rsplit('/').next().unwrap_or_default();
            let message =
                format!("{path} is outside the job's directory, so the log is {name} in it");
            builder.warnings.push(ReadError::new(directive.offset, message));
            set(builder, &variable, name);
        }
        _ => {
            let hint = "give a path below the directory that the job is submitted from";
            builder.unsupported.push(directive.refusal(hint));
        }
    }
}

/// `--export` sets variables, or names some of the submitter's.
fn take_variables(directive: &Directive, builder: &mut Builder) {
    for item in directive.value.split(',') {
        match item.split_once('=') {
            Some((name, value)) => set(builder, name, value),
            None if matches!(item.to_uppercase().as_str(), "NONE" | "NIL" | "") => {}
            None if item.eq_ignore_ascii_case("all") => builder.warnings.push(
                ReadError::new(directive.offset, "your variables are not sent to other sites")
                    .hint("pass those that it needs with --env NAME"),
            ),
            None => {
                let hint = format!("remove {item} from it, and submit with --env {item}");
                builder.unsupported.push(directive.refusal(&hint));
            }
        }
    }
}
