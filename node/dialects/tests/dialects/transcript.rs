//! A shell that answers from a transcript.
//!
//! A transcript has scenes, each headed `## name`. In a scene, each call is `$ program`, its
//! standard output, its standard error with `! ` before each line, and `[exit N]`.

use std::collections::VecDeque;

use smartgrid_dialects::*;
use smartgrid_proto::{Shape, Size, Span};

#[derive(Clone)]
pub(crate) struct Scene {
    pub(crate) replies: VecDeque<(&'static str, Reply)>,
    pub(crate) calls: Vec<Invocation>,
}

pub(crate) fn transcript(system: System) -> &'static str {
    match system {
        System::Slurm => include_str!("recorded/slurm.txt"),
        System::GridEngine => include_str!("recorded/gridengine.txt"),
        System::HtCondor => include_str!("recorded/htcondor.txt"),
        System::Pbs => include_str!("documented/pbs.txt"),
    }
}

impl Scene {
    /// The named scenes, one after another.
    pub(crate) fn of(system: System, names: &[&str]) -> Self {
        let mut replies = VecDeque::new();
        for name in names {
            let (_, rest) = transcript(system).split_once(&format!("## {name}\n")).expect(name);
            let (mut program, mut reply) = ("", Reply::default());
            for line in rest.lines().take_while(|line| !line.starts_with("## ")) {
                if let Some(name) = line.strip_prefix("$ ") {
                    (program, reply) = (name, Reply::default());
                } else if let Some(code) = line.strip_prefix("[exit ") {
                    reply.code = code.trim_end_matches(']').parse().ok();
                    replies.push_back((program, reply.clone()));
                } else if let Some(line) = line.strip_prefix("! ") {
                    reply.stderr += &format!("{line}\n");
                } else {
                    reply.stdout += &format!("{line}\n");
                }
            }
        }
        Self { replies, calls: Vec::new() }
    }

    /// The same, had the system printed `new` for `old`.
    pub(crate) fn but(mut self, old: &str, new: &str) -> Self {
        assert!(self.replies.iter().any(|(_, reply)| reply.stdout.contains(old)), "no {old}");
        for (_, reply) in &mut self.replies {
            reply.stdout = reply.stdout.replace(old, new);
        }
        self
    }

    /// The last call as a command line, and below that its input.
    pub(crate) fn last(&self) -> String {
        let call = self.calls.last().expect("a call");
        format!("{} {}\n{}", call.program, call.arguments.join(" "), call.stdin)
    }

    #[track_caller]
    pub(crate) fn assert_said(&self, parts: &[&str]) {
        for part in parts {
            assert!(self.last().contains(part), "no `{part}` in {}", self.last());
        }
    }
}

impl Shell for Scene {
    /// The program's next reply, or a time-out if it has no more.
    fn run(&mut self, call: Invocation) -> Reply {
        let at = self.replies.iter().position(|(program, _)| *program == call.program);
        self.calls.push(call);
        at.and_then(|at| self.replies.remove(at)).map(|(_, reply)| reply).unwrap_or_default()
    }
}

pub(crate) fn options() -> Options {
    Options { user: "nobody".into(), ..Options::default() }
}

pub(crate) fn dialect(system: System) -> Box<dyn Dialect> {
    system.dialect(options()).unwrap()
}

pub(crate) fn small() -> Request {
    asking(Shape { machines: 1, processes: 1, cores: 1, ..Shape::default() })
}

pub(crate) fn asking(shape: Shape) -> Request {
    let (directory, command) = ("/spool/one".into(), vec!["pilot".into()]);
    Request { tag: "sg-one".into(), shape, least_time: None, directory, command }
}

/// Nothing in it divides evenly.
pub(crate) fn awkward() -> Request {
    let (memory, time) = (Size(1000 << 20), Some(Span::from_millis(3_660_001)));
    asking(Shape { machines: 2, processes: 3, cores: 7, memory, gpus: 2, time, ..Shape::default() })
}

pub(crate) fn job(tag: &str, id: &str) -> (String, BatchId) {
    (tag.into(), BatchId(id.into()))
}

pub(crate) fn failed(why: &str) -> End {
    End::Failed(why.into())
}

pub(crate) fn state_of(system: System, mut scene: Scene, tag: &str) -> State {
    let jobs = dialect(system).list(&mut scene, "sg-").unwrap().jobs;
    jobs.into_iter().find(|job| job.tag == tag).expect(tag).state
}

pub(crate) fn end_of(system: System, mut scene: Scene, tag: &str, id: &str) -> Option<End> {
    dialect(system).post_mortem(&mut scene, tag, &BatchId(id.into())).unwrap()
}
