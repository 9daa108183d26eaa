//! Turning a launch and the site's settings into what the runner is sent.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use smartgrid_proto::{Checkpoint, Ending, Launch, Size};

use super::sharing::Prepared;
use super::{environment, install, script};
use crate::confinement::{Network, Policy};
use crate::limits::Limits;
use crate::listing::Selection;
use crate::profile::{Engine, Profile};
use crate::protocol::{CheckpointPlan, Command, Greeting, Outputs, Task};
use crate::{Confinement, Gpu, GuestNetworks, Settings};

/// Makes the runner's tasks.
pub(super) struct TaskBuilder {
    settings: Settings,
    /// What all tasks' policies have in common.
    policy: Policy,
}

impl TaskBuilder {
    pub(super) fn new(settings: &Settings, runner: &Greeting) -> Self {
        let mut hidden = vec![runner.scratch.clone()];
        hidden.extend(settings.hidden.iter().map(|path| resolve(path)));
        if let Some(containers) = &settings.profiles.containers {
            hidden.extend(containers.home(settings, &runner.account).map(|it| resolve(&it)));
        }
        let dir = settings.dir.path();
        // Hiding has a price, and a directory that is private to another user needs none.
        if !fs::metadata(dir)
            .is_ok_and(|it| it.uid() != runner.account.uid && it.mode() & 0o77 == 0)
        {
            hidden.push(resolve(dir));
        }
        let resolve_all = |paths: &[PathBuf]| paths.iter().map(|path| resolve(path)).collect();
        let granted = settings.readable.iter().chain(&settings.writable);
        let aliases = granted.map(|path| (path.into(), resolve(path)));
        let policy = Policy {
            confinement: Confinement::probe(settings),
            readable: resolve_all(&settings.readable),
            writable: resolve_all(&settings.writable),
            hidden,
            aliases: aliases
                .filter(|(named, found)| Path::new(named) != Path::new(found))
                .collect(),
            devices: Vec::new(),
            shares: Default::default(),
            network: Network::Loopback,
            is_guest: false,
            yields: false,
            memory: Size(0),
            account: runner.account.clone(),
            user_name: runner.account.name(),
            shielded: vec![nix::unistd::getpid().as_raw(), -nix::unistd::getpgrp().as_raw()]
                .into_iter()
                // A group outside this namespace reads as 0, which to `kill` means one's own.
                .filter(|id| *id != 0)
                .collect(),
            profile: Profile::Plain,
        };
        for granted in policy.readable.iter().chain(&policy.writable).map(Path::new) {
            for hidden in policy.hidden.iter().map(Path::new).filter(|it| it.starts_with(granted)) {
                tracing::warn!(
                    "{} holds {}, which is closed to tasks: they can use its other entries, but \
                     cannot add to it",
                    granted.display(),
                    hidden.display(),
                );
            }
        }
        Self { settings: settings.clone(), policy }
    }

    /// The site's container runtime, if it has one and this machine does too.
    pub(super) fn engine(&self) -> Option<Engine> {
        let containers = self.settings.profiles.containers.as_ref()?;
        Engine::find(containers, &self.settings, &self.policy.account).ok()
    }

    pub(super) fn task(&self, prepared: &Prepared) -> Result<Box<Task>, Ending> {
        let Prepared { launch, shares, variables, .. } = prepared;
        let Launch { attempt, work, slot, .. } = launch;
        let action = &work.action;
        // A pilot may be older than its node.
        action.check_extensions().map_err(|error| Ending::StartFault(error.to_string()))?;
        let gpu = |index: &u32| {
            let missing = || Ending::StartFault(format!("the site has no GPU {index}"));
            self.settings.gpus.get(*index as usize).ok_or_else(missing)
        };
        let gpus = slot.gpus.iter().map(gpu).collect::<Result<Vec<&Gpu>, _>>()?;
        let limits = Limits::of(launch, &self.settings);
        let policy = Policy { shares: shares.clone(), ..self.policy(launch, &gpus, limits)? };
        let mut command = Command {
            executable: action.executable.clone(),
            arguments: action.arguments.clone(),
            env: environment::of(launch, variables, &self.settings.site, &gpus, &policy),
            stdin: action.stdin.clone(),
            open_stdin: action.open_stdin,
            merges_streams: action.merges_streams(),
            time_limit: launch.time_limit(),
            checkpoint: (!action.checkpoint.is_empty()).then(|| {
                let selection =
                    Selection { paths: action.checkpoint.clone(), skipped: action.data.clone() };
                let every = action.checkpoint_every.unwrap_or(Checkpoint::USUAL_INTERVAL);
                CheckpointPlan { selection, every }.into()
            }),
            kill_grace: self.settings.kill_grace,
            limits,
            layout: action.layout.clone().map(Box::new),
        };
        script::hide(&mut command);
        let mut task = Box::new(Task {
            attempt: *attempt,
            lane: launch.lane,
            resources: slot.clone(),
            policy,
            inputs: None,
            may_restart: !action.at_most_once,
            outputs: Outputs {
                files: action.outputs_to_collect().cloned().collect(),
                streams: [
                    action.stdout.clone(),
                    action.stderr.clone().filter(|_| !action.merges_streams()),
                ],
                limit: limits.output,
                is_rooted: action.layout.is_some(),
                ignores_error: action.ignore_error,
            },
            command,
        });
        if install::is_install(*attempt) {
            install::adjust(&mut task);
        }
        Ok(task)
    }

    fn policy(&self, launch: &Launch, gpus: &[&Gpu], limits: Limits) -> Result<Policy, Ending> {
        let (needs, listed) = (&launch.work.action.needs, &self.settings.guest_networks);
        let profile = Profile::choose(needs, &self.settings, &self.policy.account)?;
        let mut confinement = self.policy.confinement;
        let is_parallel = matches!(profile, Profile::Parallel(_));
        // One that has not asked for the network gets a guest's, wherever it runs.
        let is_trusted = !launch.is_guest && !launch.work.action.network_if_allowed;
        let is_free = is_trusted || listed.is_everything();
        let network = match (profile.confines_helper(), is_parallel) {
            _ if !needs.network && !is_parallel => Network::Loopback,
            _ if needs.image.is_some() && self.settings.profiles.has_gateway(confinement) => {
                Network::Public(if is_free { GuestNetworks::everything() } else { listed.clone() })
            }
            _ if is_free => Network::Host,
            // Its processes must reach each other on the cluster's own network.
            (false, true) => Network::Host,
            (true, _) if confinement.can_filter_network() => Network::Public(listed.clone()),
            _ => {
                let cause =
                    "it cannot be kept to public addresses; see `guest_networks` under [tasks]";
                return Err(Ending::StartFault(cause.into()));
            }
        };
        if !profile.confines_helper() {
            confinement = confinement.without_namespaces();
        }
        let can_hide = confinement.has_namespaces() || needs.image.is_some();
        Ok(Policy {
            confinement,
            devices: gpus.iter().flat_map(|gpu| gpu.devices(can_hide)).map(Into::into).collect(),
            network,
            is_guest: launch.is_guest,
            // A batch system has given the task cores of its own.
            yields: launch.is_guest && self.settings.allocation.is_none(),
            memory: limits.memory,
            profile,
            ..self.policy.clone()
        })
    }
}

/// The runner has another working directory, and may not be able to follow the links.
fn resolve(path: &Path) -> OsString {
    let resolved = fs::canonicalize(path).or_else(|_| std::path::absolute(path));
    resolved.unwrap_or_else(|_| path.into()).into()
}
