//! Tasks of several processes, which an MPI launcher starts together.
//!
//! On one machine, the launcher runs inside the task's confinement. To span several it must reach
//! the batch system, so it runs outside, and each [`rank`] confines itself. Either way it never
//! sees the job's words, which it might take for options or for its `:`.

mod launcher;
pub(super) mod rank;
mod ranks;

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use smartgrid_proto::RelPath;

pub use self::launcher::Launcher;
use self::launcher::Shape;
pub(crate) use self::ranks::Ranks;
use super::host::{self, Variables};
use super::tool::Tool;
use super::{FirstProcess, ProfileFault};
use crate::Settings;
use crate::confinement::Policy;
use crate::helper::program;
use crate::protocol::{Command, Exit};
use crate::scratch::SlotDir;

/// How the variables begin by which an MPI library is found and tuned.
const LIBRARY_VARIABLES: [&str; 15] = [
    "FI_",
    "HWLOC_",
    "HYDRA_",
    "I_MPI_",
    "LD_LIBRARY_PATH",
    "MPI",
    "MV2_",
    "OMPI_",
    "OPAL_",
    "ORTE_",
    "PALS_",
    "PMI",
    "PRTE_",
    "PSM",
    "UCX_",
];

/// For processes that may not look into each other, as those of different sandboxes may not.
const WITHOUT_PTRACE: [(&str, &str); 4] = [
    ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
    ("OMPI_MCA_smsc", "^cma"),
    ("UCX_POSIX_USE_PROC_LINK", "n"),
    ("MPIR_CVAR_CH4_CMA_ENABLE", "0"),
];

fn is_the_library_s(name: &str) -> bool {
    LIBRARY_VARIABLES.iter().any(|start| name.starts_with(start))
}

fn owned(pairs: &[(&str, &str)]) -> Variables {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

/// What the operator decides about parallel tasks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Mpi {
    /// By default, the `mpirun` of the machine that runs the task.
    pub launcher: Option<Launcher>,
    /// For several machines of a batch job. By default, the same.
    pub spanning_launcher: Option<Launcher>,
}

impl Mpi {
    /// Whether this process finds an `mpirun`.
    pub fn is_installed() -> bool {
        host::find("mpirun", &host::for_launcher(None)).is_ok()
    }

    /// Sees whether the tasks' user can run the launcher on this machine, and returns its path.
    pub fn try_out(&self, settings: &Settings) -> Result<String, ProfileFault> {
        let tool = Parallel::new(self, 1, 1, settings)?.launcher;
        let bare = Tool { options: Vec::new(), ..tool };
        bare.try_as(&settings.user, &["--version"]).map(|_| bare.program)
    }
}

/// The profile of tasks of one shape.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Parallel {
    launcher: Tool,
    /// This program, where the task spans machines.
    shim: Option<PathBuf>,
}

impl Parallel {
    pub(super) fn new(
        mpi: &Mpi,
        processes: u32,
        cores: u32,
        settings: &Settings,
    ) -> Result<Self, ProfileFault> {
        let environment = host::for_launcher(settings.allocation.as_ref());
        let allocation = settings.allocation.as_ref().filter(|allocation| allocation.machines > 1);
        let stated = allocation.and(mpi.spanning_launcher.as_ref()).or(mpi.launcher.as_ref());
        let launcher = stated.cloned().map_or_else(|| Launcher::detect(&environment), Ok)?;
        let words = launcher.words(Shape {
            processes,
            machines: allocation.map_or(1, |allocation| allocation.machines),
            cores_per_process: cores / processes.max(1),
        });
        let shim = allocation.map(|allocation| allocation.program.clone());
        Ok(Self { launcher: Tool::find(&words, environment)?, shim })
    }

    pub(super) fn spans_machines(&self) -> bool {
        self.shim.is_some()
    }

    pub(super) fn launch(
        &self,
        policy: &Policy,
        slot: &SlotDir,
        task: &Command,
        outputs: &[RelPath],
        run: impl FnOnce(&Command, &FirstProcess) -> io::Result<Exit>,
    ) -> io::Result<Exit> {
        let ranks = Ranks::new(slot);
        let (rank, env) = match &self.shim {
            Some(shim) => rank::through_shim(shim, &self.launcher, policy, slot, task, outputs)?,
            None => match program::find(&task.executable, task.path()) {
                Ok(program) => {
                    self.through_shell(&slot.work().join(program), &ranks, policy, task)?
                }
                Err(ending) => return Ok(Exit::bare(ending)),
            },
        };
        let Tool { program, options, .. } = self.launcher.clone();
        let arguments = [options, rank].concat();
        run(
            &Command { executable: program, arguments, env, ..task.clone() },
            &FirstProcess::Launcher(ranks),
        )
    }

    /// The words of a rank, and the launcher's environment, which is the task's. The job's words
    /// travel in that, and the script holds nothing but their numbers.
    fn through_shell(
        &self,
        program: &std::path::Path,
        ranks: &Ranks,
        policy: &Policy,
        task: &Command,
    ) -> io::Result<(Vec<String>, Variables)> {
        // Told of the batch job, a launcher would try to reach its system.
        let mut env = self.launcher.environment.clone();
        env.retain(|name, _| is_the_library_s(name));
        if !policy.confinement.has_file_rules() && !policy.confinement.has_namespaces() {
            env.extend(owned(&WITHOUT_PTRACE));
        }
        env.extend(task.env.clone());

        env.insert(ranks::VARIABLE.into(), host::word(&ranks.file)?);
        let mut script = format!(r#"echo $$ >>"${}"; exec"#, ranks::VARIABLE);
        let words = [host::word(program)?].into_iter().chain(task.arguments.iter().cloned());
        for (number, word) in words.enumerate() {
            script += &format!(r#" "$SMARTGRID_{number}""#);
            env.insert(format!("SMARTGRID_{number}"), word);
        }
        Ok((vec!["/bin/sh".into(), "-c".into(), script], env))
    }
}
