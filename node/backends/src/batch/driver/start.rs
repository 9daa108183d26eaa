//! Starting the driver and its helpers, from what the spool holds.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::{fs, io, thread};

use smartgrid_datastore::FileStore;
use smartgrid_proto::{AllocationId, Inventory, Shape, Size};
use tokio::runtime::Handle;
use tokio::sync::mpsc::UnboundedSender;

use super::{Driver, Input};
use crate::batch::BatchSettings;
use crate::batch::allocation::Allocation;
use crate::batch::client::{BatchClient, ClientRequest};
use crate::batch::ledger::Ledger;
use crate::batch::messages::Terms;
use crate::batch::shell::UserShell;
use crate::batch::spool::{self, Spool};
use crate::batch::stager::Stager;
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
        let (dialect, shell) = UserShell::with_dialect(&tasks, &settings, runtime)?;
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
            allocations: live.map(|(&id, allocation)| (id, allocation.terms.shape)).collect(),
        }));

        let mut client = BatchClient::new(dialect, shell, Arc::clone(&settings), cluster);
        for (&id, allocation) in &allocations {
            client.accept(ClientRequest::Watch(
                id,
                account.visit(|| spool::read(&allocation.dir.batch_id()).ok()),
            ));
            if allocation.is_dismissed {
                client.accept(ClientRequest::Drop { allocation: id, has_pilot: true });
            }
        }
        let ((inputs, inbox), (requests, queue)) = (mpsc::channel(), mpsc::channel());
        let tell = {
            let inputs = inputs.clone();
            move |finding| _ = inputs.send(Input::Found(finding))
        };
        client.round();
        client.take_findings().into_iter().for_each(&tell);
        thread::Builder::new()
            .name("sg-batch-client".into())
            .spawn(move || client.run(&queue, tell))?;

        let stager = Stager { files, spool: spool.clone(), account: account.clone() };
        let driver = Self {
            terms: terms(tasks, &settings, &spool, program),
            allocation_of: allocations
                .iter()
                .flat_map(|(&id, it)| it.launches().map(move |it| (it.attempt, id)))
                .collect(),
            placer: stager.clone().for_inputs(inputs.clone())?,
            storer: stager.for_outputs(inputs.clone())?,
            cluster: Default::default(),
            peeks: BTreeMap::new(),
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
    for (id, dir) in spool.allocations()?.into_iter().map(|id| (id, spool.allocation(id))) {
        if [dir.terms(), dir.orders(), dir.reports()]
            .iter()
            .map(fs::exists)
            .try_fold(true, |all, it| it.map(|it| all && it))?
        {
            allocations.insert(id, Allocation::resume(dir)?);
        } else {
            // It was being made or removed, or has been purged.
            dir.remove();
        }
    }
    Ok(allocations)
}

/// Those of every allocation, but for their shape and their window.
fn terms(tasks: Settings, batch: &BatchSettings, spool: &Spool, program: PathBuf) -> Terms {
    let Settings {
        dir,
        site,
        readable,
        writable,
        kill_grace,
        max_processes,
        max_output,
        max_landlock_abi,
        profiles,
        ..
    } = tasks;
    Terms {
        shape: Shape { machines: 0, processes: 0, cores: 0, memory: Size(0), gpus: 0, time: None },
        window: batch.bundle,
        trusted: (!batch.allow_unconfined && !crate::account::is_root()).then_some(batch.site),
        scratch: batch.scratch.clone(),
        hidden: vec![dir.path().into(), spool.path().into()],
        program,
        site,
        readable,
        writable,
        kill_grace,
        max_processes,
        max_output,
        max_landlock_abi,
        profiles,
    }
}
