//! Starting the driver and its helpers, from what the spool holds.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::{fs, io, thread};

use smartgrid_datastore::FileStore;
use smartgrid_proto::{AllocationId, Inventory, Shape};
use tokio::runtime::Handle;
use tokio::sync::mpsc::UnboundedSender;

use super::{Driver, Input};
use crate::batch::BatchSettings;
use crate::batch::allocation::Allocation;
use crate::batch::client::{BatchClient, ClientRequest};
use crate::batch::ledger::Ledger;
use crate::batch::messages::PilotConfig;
use crate::batch::shell::UserShell;
use crate::batch::spool::{self, Spool};
use crate::batch::stager::Stager;
use crate::profile::Puller;
use crate::{Error, Event, Settings};

impl Driver {
    /// Blocks until the batch system has been asked once.
    pub(in crate::batch) fn start(
        tasks: Settings,
        settings: Arc<BatchSettings>,
        files: FileStore,
        events: UnboundedSender<Event>,
        runtime: Handle,
    ) -> Result<mpsc::Sender<Input>, Error> {
        let (dialects, shell) = UserShell::with_dialects(&tasks.user, &settings, runtime)?;
        let account = shell.account.clone();
        let unusable = |error: io::Error| Error::Spool(settings.shared.clone(), error);
        let spool = Spool::claim(&settings, &account).map_err(unusable)?;
        let (build, (ledger, listed)) =
            (fs::File::open("/proc/self/exe")?, Ledger::open(&tasks.dir)?);
        let allocations = account.visit(|| resume(&spool)).map_err(|error| match error {
            Error::Io(error) => unusable(error),
            other => other,
        })?;
        let is_whole = listed.is_some_and(|all| all.iter().all(|id| allocations.contains_key(id)));
        let open = || Ok((spool.install(&build)?, spool.id(is_whole)?));
        let (program, runner) = account.visit(open).map_err(unusable)?;
        let cluster = account.visit(|| spool::read(&spool.cluster())).unwrap_or_default();
        ledger.write(allocations.keys())?;

        let launches = allocations.values().flat_map(Allocation::launches);
        let live = allocations.iter().filter(|(_, allocation)| !allocation.is_dismissed);
        _ = events.send(Event::Attached(Inventory {
            runner,
            attempts: launches.map(|it| (it.attempt, it.slot.clone())).collect(),
            allocations: live.map(|(&id, allocation)| (id, allocation.config.shape)).collect(),
        }));

        let mut client = BatchClient::new(dialects, shell, Arc::clone(&settings), cluster);
        for (&id, allocation) in &allocations {
            client.accept(ClientRequest::Watch(id, account.visit(|| allocation.batch_id())));
            if allocation.is_dismissed {
                client.accept(ClientRequest::Drop { allocation: id, has_pilot: true });
            }
        }
        let ((inputs, inbox), (requests, queue)) = (mpsc::channel(), mpsc::channel());
        let emit = {
            let inputs = inputs.clone();
            move |event| _ = inputs.send(Input::Client(event))
        };
        client.round();
        client.take_events().into_iter().for_each(&emit);
        thread::Builder::new()
            .name("sg-batch-client".into())
            .spawn(move || client.run(&queue, emit))?;

        let stager = Stager {
            files,
            spool: spool.clone(),
            account: account.clone(),
            puller: Puller::of(&tasks),
        };
        let driver = Self {
            config: config(tasks, &settings, &spool, program),
            allocation_of: allocations
                .iter()
                .flat_map(|(&id, it)| it.launches().map(move |it| (it.attempt, id)))
                .collect(),
            cache: stager.cache(),
            placer: stager.clone().for_inputs(inputs.clone())?,
            storer: stager.for_outputs(inputs.clone())?,
            sizes: Default::default(),
            survey: Default::default(),
            outlasted: Default::default(),
            unclaimed: Default::default(),
            checkpoints: Default::default(),
            peeks: Default::default(),
            build,
            ledger,
            settings,
            spool,
            allocations,
            requests,
            events,
        };
        thread::Builder::new()
            .name("sg-batch".into())
            .spawn(move || account.visit(|| driver.run(&inbox)))?;
        Ok(inputs)
    }
}

fn resume(spool: &Spool) -> Result<BTreeMap<AllocationId, Allocation>, Error> {
    let mut allocations = BTreeMap::new();
    for id in spool.allocations()? {
        let dir = spool.allocation(id);
        if fs::exists(dir.config())? & fs::exists(dir.orders())? & fs::exists(dir.reports())? {
            allocations.insert(id, Allocation::resume(dir)?);
        } else {
            // It was being made or removed, or has been purged.
            dir.remove();
        }
    }
    Ok(allocations)
}

/// What every pilot is told. Its shape and its times are filled in for each allocation.
fn config(tasks: Settings, batch: &BatchSettings, spool: &Spool, program: PathBuf) -> PilotConfig {
    let Settings {
        dir,
        site,
        readable,
        writable,
        guest_networks,
        kill_grace,
        max_processes,
        max_output,
        max_landlock_abi,
        profiles,
        ..
    } = tasks;
    PilotConfig {
        shape: Shape::default(),
        time: None,
        trial: Default::default(),
        window: batch.bundle,
        must_confine: !batch.allow_unconfined && !crate::account::is_root(),
        scratch: batch.scratch.clone(),
        hidden: vec![dir.path().into(), spool.path().into()],
        program,
        site,
        readable,
        writable,
        guest_networks,
        kill_grace,
        max_processes,
        max_output,
        max_landlock_abi,
        profiles,
    }
}
