//! What a batch job asks for, and how that divides among its machines.

use smartgrid_proto::{Size, Span};

use crate::NotSubmitted;

/// One batch job. What does not divide evenly among processes or machines is rounded up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    /// Its name, never used before: at most 40 of `a-z`, `0-9` and `-`, beginning with a letter.
    pub tag: String,
    /// How many machines, at most one a process.
    pub machines: u32,
    /// MPI ranks in all; 1 if it is not parallel.
    pub processes: u32,
    /// Cores in all.
    pub cores: u32,
    /// Memory in all; 0 leaves it to the system.
    pub memory: Size,
    /// GPUs in all.
    pub gpus: u32,
    /// The time limit; `None` leaves it to the system.
    pub time: Option<Span>,
    /// The working directory: absolute, existing, and on the shared file system. Standard output
    /// and error go to the file `log` in it.
    pub directory: String,
    /// What is executed after the prologue, once, on the first machine.
    pub command: Vec<String>,
}

impl Request {
    /// Refuses a request that no system could take. The methods below assume that it passed.
    pub(crate) fn check(&self) -> Result<(), NotSubmitted> {
        let mut words = self.command.iter().chain([&self.directory]);
        let problem = if !is_tag(&self.tag) {
            "its tag must be at most 40 of a-z, 0-9 and -, beginning with a letter"
        } else if self.cores == 0 || self.machines == 0 || self.processes < self.machines {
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
        self.cores.div_ceil(self.processes).into()
    }

    /// The processes of the fullest machine.
    pub(crate) fn machine_processes(&self) -> u64 {
        self.processes.div_ceil(self.machines).into()
    }

    pub(crate) fn machine_cores(&self) -> u64 {
        self.process_cores() * self.machine_processes()
    }

    pub(crate) fn machine_mebibytes(&self) -> u64 {
        let bytes = u128::from(self.memory.0) * u128::from(self.machine_processes());
        bytes.div_ceil(u128::from(self.processes) << 20) as u64
    }

    pub(crate) fn machine_gpus(&self) -> u64 {
        (u64::from(self.gpus) * self.machine_processes()).div_ceil(self.processes.into())
    }

    /// Never 0, which means no limit to some systems.
    pub(crate) fn seconds(&self) -> Option<u64> {
        self.time.map(|time| (time.duration().as_millis().div_ceil(1000) as u64).max(1))
    }
}

pub(crate) fn is_tag(text: &str) -> bool {
    text.len() <= 40
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}
