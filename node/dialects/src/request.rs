//! What a batch job asks for, and how that divides among its machines.

use smartgrid_proto::{Shape, Span};

use crate::NotSubmitted;

/// One batch job. What does not divide evenly among processes or machines is rounded up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    /// Its name, never used before: at most 40 of `a-z`, `0-9` and `-`, beginning with a letter.
    pub tag: String,
    /// At least one process for each machine. No memory, or no time, leaves that to the system.
    pub shape: Shape,
    /// The system may give it as little time as this, to start it sooner. Only Slurm does.
    pub least_time: Option<Span>,
    /// The working directory: absolute, existing, and on the shared file system. Standard output
    /// and error go to the file `log` in it.
    pub directory: String,
    /// What is executed after the prologue, once, on the first machine.
    pub command: Vec<String>,
}

impl Request {
    /// Refuses a request that no system could take. The methods below assume that it passed.
    pub(crate) fn check(&self) -> Result<(), NotSubmitted> {
        let Shape { cores, machines, processes, .. } = self.shape;
        let mut words = self.command.iter().chain([&self.directory]);
        let problem = if !is_tag(&self.tag) {
            "its tag must be at most 40 of a-z, 0-9 and -, beginning with a letter"
        } else if cores == 0 || machines == 0 || processes < machines {
            "it needs a core, a machine, and a process for each machine"
        } else if !self.directory.starts_with('/') {
            "its directory must be an absolute path"
        } else if self.command.first().is_none_or(|it| it.is_empty() || it.starts_with('-')) {
            "its command must begin with a program"
        } else if words.any(|word| word.contains(char::is_control)) {
            // A line of its own could be taken for a directive.
            "its directory and command must have no line break or other control character"
        } else {
            return Ok(());
        };
        Err(NotSubmitted::Refused(problem.into()))
    }

    pub(crate) fn process_cores(&self) -> u64 {
        self.shape.cores.div_ceil(self.shape.processes).into()
    }

    /// The processes of the fullest machine.
    pub(crate) fn machine_processes(&self) -> u64 {
        self.shape.processes.div_ceil(self.shape.machines).into()
    }

    pub(crate) fn machine_cores(&self) -> u64 {
        self.process_cores() * self.machine_processes()
    }

    pub(crate) fn machine_mebibytes(&self) -> u64 {
        let bytes = u128::from(self.shape.memory.0) * u128::from(self.machine_processes());
        bytes.div_ceil(u128::from(self.shape.processes) << 20) as u64
    }

    pub(crate) fn machine_gpus(&self) -> u64 {
        (u64::from(self.shape.gpus) * self.machine_processes())
            .div_ceil(self.shape.processes.into())
    }

    /// Never 0, which means no limit to some systems.
    pub(crate) fn seconds(&self) -> Option<u64> {
        self.shape.time.map(|time| (time.duration().as_millis().div_ceil(1000) as u64).max(1))
    }
}

pub(crate) fn is_tag(text: &str) -> bool {
    text.len() <= 40
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}
