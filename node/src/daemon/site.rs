//! What this site is: the operator's settings, filled in with what is detected.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use smartgrid_backends::{Confinement, Gpu, Hardware, Profiles, Software, has_runner};
use smartgrid_cli::Failure;
use smartgrid_datastore::NodeDir;
use smartgrid_features::Machine;
use smartgrid_magate::{GuestNetwork, MAX_DESCRIPTION};
use smartgrid_proto::{Address, Capacity, Credentials, Job, Keypair, Span, codec};
use tracing::{info, warn};

use crate::config::{Absolute, Config};

/// What a node logs when its operator has opted out of the minimum of confinement.
pub(crate) const UNCONFINED: &str =
    "tasks are not confined here, and other sites' work is taken all the same";

/// The settings of each part of the node.
pub(crate) struct Site {
    pub(super) magate: smartgrid_magate::Settings,
    pub(super) nest: smartgrid_nest::Settings,
    /// `None` at a site without cores or tasks.
    pub(crate) runner: Option<smartgrid_backends::Settings>,
    /// Set if its tasks run through a batch system.
    pub(crate) batch: Option<smartgrid_backends::BatchSettings>,
}

impl Site {
    pub(crate) fn survey(
        dir: &NodeDir,
        config: &Config,
        key: Keypair,
        credentials: Credentials,
        bound: &[SocketAddr],
    ) -> Result<Self, Failure> {
        let own = credentials.certificate();
        let paths = |paths: &[Absolute]| -> Vec<PathBuf> {
            paths.iter().map(|path| path.0.clone()).collect()
        };
        let default_scratch = || std::env::temp_dir().join(format!("smartgrid-{}", own.site.tag()));
        let scratch = config.tasks.scratch.clone().map_or_else(default_scratch, |path| path.0);
        let profiles = config.profiles();
        let (capacity, gpus) = resources(config, &profiles, Hardware::detect(&scratch));
        // A site whose cores have been taken away still has to see its running tasks out.
        let runner =
            (capacity.cores > 0 || has_runner(dir)).then(|| smartgrid_backends::Settings {
                dir: dir.clone(),
                site: own.name.clone(),
                scratch,
                user: config.tasks.user.clone(),
                readable: paths(&config.tasks.readable),
                writable: paths(&config.tasks.writable),
                guest_networks: config.tasks.guest_networks.clone(),
                gpus,
                kill_grace: config.tasks.kill_grace,
                max_processes: config.tasks.max_processes.get(),
                max_output: config.tasks.max_output,
                memory: capacity.memory,
                max_landlock_abi: config.tasks.max_landlock_abi,
                hidden: Vec::new(),
                profiles,
                allocation: None,
            });

        config.slip().into_iter().for_each(|slip| warn!("{slip}"));
        let addresses = addresses(config, bound);
        if codec::encode(&(&addresses, &capacity)).len() > MAX_DESCRIPTION {
            let problem = format!(
                "its labels, features, images and addresses take more than {MAX_DESCRIPTION} bytes"
            );
            return Err(Failure::file("use", &dir.config(), problem));
        }
        let defaults = smartgrid_nest::Settings::default();
        let (batch, limits) = config.batch(own.site.tag()).filter(|_| runner.is_some()).unzip();
        Ok(Self {
            magate: smartgrid_magate::Settings {
                key,
                credentials,
                addresses,
                capacity,
                batch: limits,
                order: config.tasks.order,
                priorities: config.priority.0.clone(),
                takes_submissions: config.roles.interface,
                takes_guests: runner.as_ref().is_some_and(|runner| takes_guests(config, runner)),
                guest_network: runner.as_ref().map(guest_network).unwrap_or_default(),
                grace: config.jobs.grace.duration(),
                policy: config.policy(),
            },
            nest: smartgrid_nest::Settings {
                bootstrap: config.network.bootstrap.clone(),
                d: config.overlay.d.map_or(defaults.d, u8::from),
                round: config.overlay.round.map_or(defaults.round, Span::duration),
                ..defaults
            },
            runner,
            batch,
        })
    }

    /// Where the node keeps its own files and its tasks'.
    pub(crate) fn own_directories(&self, dir: &NodeDir) -> Vec<PathBuf> {
        let of_tasks = self.runner.iter().flat_map(|runner| runner.own_directories());
        let spool = self.batch.iter().map(|batch| batch.shared.join(batch.spool_name()));
        [dir.path().to_owned()].into_iter().chain(of_tasks).chain(spool).collect()
    }
}

/// What the operator states wins over what is detected, even above it.
fn resources(config: &Config, profiles: &Profiles, found: Hardware) -> (Capacity, Vec<Gpu>) {
    let stated = &config.resources;
    let mut gpus = found.gpus;
    if let Some(count) = stated.gpus {
        gpus.truncate(count.into());
        gpus.extend((gpus.len() as u32..count.into()).map(Gpu::numbered));
    }
    let mut labels = BTreeMap::from([("os".to_owned(), found.os), ("arch".to_owned(), found.arch)]);
    labels.extend(found.glibc.map(|version| ("glibc".to_owned(), version)));
    labels.extend(config.labels());
    let (selection, installed) = (&config.selection, Installed(Software::detect()));
    let features =
        selection.policy.vocabulary.site_features(&installed, &labels, &selection.provides);
    let capacity = Capacity {
        extensions: Job::known_extensions().map(Into::into).collect(),
        cores: stated.cores.unwrap_or(found.cores),
        memory: stated.memory.unwrap_or(found.memory),
        disk: stated.disk.unwrap_or(found.disk),
        gpus: gpus.len() as u32,
        max_time: config.tasks.max_time,
        network: config.tasks.network,
        apps: config.apps.names(),
        labels,
        features,
        images: profiles.containers.iter().flat_map(|it| it.images.clone()).collect(),
        mpi: profiles.mpi.is_some(),
        ..Capacity::default()
    };
    (capacity, gpus)
}

struct Installed(Software);

impl Machine for Installed {
    fn distributions(&self) -> Vec<String> {
        self.0.distributions()
    }

    fn has_program(&self, name: &str) -> bool {
        self.0.has_program(name)
    }

    fn has_library(&self, prefix: &str) -> bool {
        self.0.has_library(prefix)
    }
}

fn addresses(config: &Config, bound: &[SocketAddr]) -> Vec<Address> {
    if bound.is_empty() || config.network.advertise.is_empty() {
        smartgrid_network::reachable_at(bound)
    } else {
        config.network.advertise.clone()
    }
}

fn guest_network(runner: &smartgrid_backends::Settings) -> GuestNetwork {
    let confinement = Confinement::probe(runner);
    if runner.guest_networks.is_everything() || runner.profiles.has_gateway(confinement) {
        GuestNetwork::All
    } else if confinement.can_filter_network() {
        GuestNetwork::OutsideContainers
    } else {
        GuestNetwork::None
    }
}

fn takes_guests(config: &Config, runner: &smartgrid_backends::Settings) -> bool {
    let confinement = Confinement::probe(runner);
    for gap in confinement.gaps() {
        info!("confinement: {}; {}", gap.open, gap.advice);
    }
    match (confinement.meets_minimum(), config.tasks.allow_unconfined) {
        (true, _) => return true,
        (false, true) => warn!("{UNCONFINED}"),
        (false, false) => warn!(
            "tasks cannot be confined here, so no other site's work is taken; see `allow_unconfined` under [tasks]"
        ),
    }
    config.tasks.allow_unconfined
}
