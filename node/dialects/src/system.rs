//! The batch systems that have a dialect.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::gridengine::GridEngine;
use crate::htcondor::HtCondor;
use crate::pbs::Pbs;
use crate::slurm::Slurm;
use crate::{Dialect, InvalidOptions, Options, UnknownSystem};

/// A kind of batch system, written `slurm`, `gridengine`, `pbs` or `htcondor`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum System {
    /// Slurm.
    Slurm,
    /// Sun Grid Engine and its descendants.
    GridEngine,
    /// PBS Professional and OpenPBS, but not Torque.
    Pbs,
    /// HTCondor, on a shared file system.
    HtCondor,
}

impl System {
    /// All the systems.
    pub const ALL: [Self; 4] = [Self::Slurm, Self::GridEngine, Self::Pbs, Self::HtCondor];

    /// The commands that its dialect calls.
    pub fn programs(self) -> &'static [&'static str] {
        match self {
            Self::Slurm => &["sbatch", "squeue", "scancel", "sinfo"],
            Self::GridEngine => &["qsub", "qstat", "qdel", "qacct", "qconf", "qhost"],
            Self::Pbs => &["qsub", "qstat", "qdel", "qselect", "pbsnodes"],
            Self::HtCondor => {
                &["condor_submit", "condor_q", "condor_rm", "condor_history", "condor_status"]
            }
        }
    }

    /// Whether it heeds a request's [least time](crate::Request::least_time).
    pub fn can_shorten(self) -> bool {
        self == Self::Slurm
    }

    /// Its dialect, unless a setting could not be passed on as it is meant.
    pub fn dialect(self, options: Options) -> Result<Box<dyn Dialect>, InvalidOptions> {
        options.check()?;
        Ok(match self {
            Self::Slurm => Box::new(Slurm::new(options)?),
            Self::GridEngine => Box::new(GridEngine::new(options)),
            Self::Pbs => Box::new(Pbs::new(options)),
            Self::HtCondor => Box::new(HtCondor::new(options)?),
        })
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Slurm => "slurm",
            Self::GridEngine => "gridengine",
            Self::Pbs => "pbs",
            Self::HtCondor => "htcondor",
        })
    }
}

impl FromStr for System {
    type Err = UnknownSystem;

    fn from_str(text: &str) -> Result<Self, UnknownSystem> {
        let named = Self::ALL.into_iter().find(|system| system.to_string() == text);
        named.ok_or_else(|| UnknownSystem(text.into()))
    }
}
