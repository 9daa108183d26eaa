//! The shim through which an unconfined launcher starts each process of a task, on any machine.
//!
//! It reads its orders from the slot, confines itself as a helper would, and starts the task's
//! program. It stays as that one's parent, because the proxy of sockets is a thread of its own.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::{fs, io, process};

use nix::errno::Errno;
use nix::sys::signal::SigSet;
use nix::sys::wait::WaitPidFlag;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use smartgrid_proto::{Ending, RelPath, codec};

use super::{WITHOUT_PTRACE, is_the_library_s, owned};
use crate::confinement::Policy;
use crate::helper::program;
use crate::leftovers::Leftovers;
use crate::profile::Profile;
use crate::profile::host::{Variables, word};
use crate::profile::tool::Tool;
use crate::protocol::Command;
use crate::scratch::SlotDir;
use crate::sys::{self, Wait};
use crate::{Gpu, limits, processes};

/// The first argument with which the binary is the shim. The second is the slot.
pub(crate) const PART: &str = "--smartgrid-rank";

/// In the slot's private directory.
const ORDERS: &str = "rank";

/// Keeps PMIx from sharing files with its clients: they cannot reach the launcher's.
const NO_SHARED_FILES: [(&str, &str); 1] = [("PMIX_MCA_gds", "hash")];

/// By these, Open MPI would have its processes write in the launcher's directories.
const SESSION_DIRECTORIES: [&str; 3] = [
    "OMPI_MCA_orte_tmpdir_base",
    "OMPI_MCA_orte_top_session_dir",
    "OMPI_MCA_orte_jobfam_session_dir",
];

#[derive(Serialize, Deserialize)]
struct Orders {
    policy: Policy,
    task: Command,
    outputs: Vec<RelPath>,
}

/// Leaves the orders in the slot, and returns the words of a rank and the launcher's environment.
pub(super) fn through_shim(
    shim: &Path,
    launcher: &Tool,
    policy: &Policy,
    slot: &SlotDir,
    task: &Command,
    outputs: &[RelPath],
) -> io::Result<(Vec<String>, Variables)> {
    // The process ids that it shields are this machine's.
    let policy = Policy { profile: Profile::Plain, shielded: Vec::new(), ..policy.clone() };
    let orders = Orders { policy, task: task.clone(), outputs: outputs.into() };
    fs::write(slot.private().join(ORDERS), codec::encode(&orders))?;
    let mut env = launcher.environment.clone();
    env.entry("TMPDIR".into()).or_insert_with(|| "/tmp".into());
    env.extend(owned(&NO_SHARED_FILES));
    Ok((vec![word(shim)?, PART.into(), word(slot.path())?], env))
}

/// Returns the exit code of the task's process, as a shell would report it.
pub(crate) fn play(words: Vec<OsString>) -> io::Result<i32> {
    let slot = SlotDir::at(words.first().ok_or(io::ErrorKind::InvalidInput)?.into());
    let orders = fs::read(slot.private().join(ORDERS))?;
    let Orders { mut policy, mut task, outputs } =
        codec::decode(&orders).map_err(io::Error::other)?;
    if !policy.confinement.is_in_force_here() {
        return Err(io::Error::other("this machine cannot confine tasks as the job's first does"));
    }
    if !policy.devices.is_empty() {
        // Only the batch system knows which GPUs the job has on this machine.
        policy.devices = Gpu::numbered(0).devices(true).map(Into::into).collect();
        task.env.retain(|name, _| !is_about_gpus(name));
    }
    policy.devices.extend(fs::exists("/dev/infiniband")?.then(|| "/dev/infiniband".into()));

    SigSet::all().thread_block()?;
    sys::hear_of_children()?;
    nix::sys::prctl::set_child_subreaper(true)?;
    nix::sys::prctl::set_dumpable(false)?;
    policy.enforce(&slot)?;

    let code = match start(&task, &slot) {
        Ok(child) => attend(child)?,
        Err(ending) => {
            eprintln!("{ending}");
            ending.exit_code().unwrap_or(126)
        }
    };
    let are_outputs_whole = wait_for(Leftovers::new(slot.work(), &outputs));
    processes::kill_descendants(drop);
    Ok(if code == 0 && !are_outputs_whole { 1 } else { code })
}

/// Gives the processes that outlive the first their time, and says whether the outputs are whole.
fn wait_for(mut leftovers: Leftovers<'_>) -> bool {
    loop {
        match sys::wait(WaitPidFlag::WNOHANG) {
            Wait::Reaped(_) => {}
            Wait::NoChildren => return true,
            Wait::AllRunning => match leftovers.look(&processes::tree(), 0, false) {
                Some(killed) => {
                    eprintln!("{killed}");
                    return killed.complaint().is_none();
                }
                None => std::thread::sleep(limits::PERIOD),
            },
        }
    }
}

fn is_about_gpus(name: &str) -> bool {
    name.ends_with("_VISIBLE_DEVICES")
}

/// Whether a process needs this variable of its launcher's to find the others.
fn is_passed_on(name: &str) -> bool {
    let is_slurm_s = name.starts_with("SLURM_") && name != "SLURM_JWT";
    is_the_library_s(name) || is_slurm_s || is_about_gpus(name)
}

/// The process keeps the descriptors and the group that the launcher gave the shim.
fn start(task: &Command, slot: &SlotDir) -> Result<Pid, Ending> {
    let program = slot.work().join(program::find(&task.executable, task.path())?);
    let inherited = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_passed_on));
    // One for each machine, as the slot is shared.
    let machine = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let session = slot.tmp().join(format!("mpi-{}", machine.trim()));
    let mut command = process::Command::new(&program);
    command.args(&task.arguments).env_clear();
    command.envs(WITHOUT_PTRACE).envs(inherited);
    command.envs(SESSION_DIRECTORIES.map(|name| (name, &session)));
    command.envs(slot.variables()).envs(&task.env);
    match sys::spawn_unblocked(&mut command) {
        Ok(child) => Ok(Pid::from_raw(child.id() as i32)),
        Err(error) => {
            Err(program::diagnose(&program, Errno::try_from(error).unwrap_or(Errno::EINVAL)))
        }
    }
}

/// Launchers signal a whole group, so the shim only has to outlast what they send.
fn attend(child: Pid) -> io::Result<i32> {
    while let Wait::Reaped(ended) = sys::wait(WaitPidFlag::empty()) {
        if ended.pid == child {
            let signalled = ended.status.signal().map(|signal| 128 + signal);
            return Ok(ended.status.code().or(signalled).unwrap_or(1));
        }
    }
    Err(io::Error::other("its exit status was lost"))
}
