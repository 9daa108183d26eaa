//! The pilot: the program of an allocation. It runs tasks through a runner, just as a node does on its
//! own machine, and writes an exit record for each.

mod checkpoints;
mod directory;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs, io};

use smartgrid_datastore::FileStore;
use smartgrid_proto::{AttemptId, Checkpoint, Ending, Launch, Object, Outcome, codec};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use self::checkpoints::Exported;
use self::directory::PilotDirectory;
use super::mail::{self, Mail};
use super::messages::{Order, PilotConfig, Question, Report};
use super::spool::{self, AllocationDir};
use crate::account::Account;
use crate::local::InSpool;
use crate::shared::{self, Cache, Source};
use crate::{Allocation, Backend, Confinement, Error, Event, Hardware, Local, Settings};

/// The command of this program that is to call [`serve_as_pilot`] with its one argument.
pub const PILOT: &str = "pilot";

/// With no task and no word from its node for this long, a pilot gives its machine back.
const ORPHANED_AFTER: Duration = Duration::from_secs(45);
/// However short its window, an allocation waits this long for a first task.
const FIRST_TASK: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Serves the allocation in this directory until it is told to leave, or the batch system ends it.
pub async fn serve_as_pilot(directory: PathBuf) -> Result<(), Error> {
    let dir = AllocationDir(directory);
    let (config, mut terminated) = (PilotConfig::read(&dir)?, signal(SignalKind::terminate())?);
    // Whatever its directives say, a batch system may start a job twice.
    fs::File::create_new(dir.started())?;
    let name = format!("smartgrid-{}", dir.0.file_name().unwrap_or_default().display());
    let directory =
        PilotDirectory::open(config.scratch.clone().unwrap_or_else(env::temp_dir).join(name))?;
    let (settings, files) =
        (settings(&config, &dir, &directory), FileStore::open(&directory.dir.files())?);
    let is_confined = Confinement::probe(&settings).meets_minimum();
    let latest_start = Instant::now() + config.window + FIRST_TASK;
    let spool = InSpool { path: dir.spool().path().into(), latest_start };
    let cache = Cache::in_spool(&spool.path, Account::for_tasks(&settings.user)?);
    let (runner, mut events) = Local::attach_in_allocation(settings, files.clone(), spool).await?;
    events.recv().await;

    let now = Instant::now();
    let mut pilot = Pilot {
        orders: Mail::new(dir.orders()),
        reports: Mail::new(dir.reports()),
        closes: Some(now + config.window),
        last_activity: now,
        last_order: now,
        orders_read: 0,
        running: BTreeMap::new(),
        dir,
        config,
        is_confined,
        cache,
        runner: Backend::Local(runner),
        files,
    };
    pilot.report(&Report::Up)?;
    let mut stays = true;
    while stays {
        stays = tokio::select! {
            // The batch system signals the task too, whose end is then not its own doing.
            biased;
            _ = terminated.recv() => false,
            event = events.recv() => match event {
                Some(Event::Ended { attempt, outcome }) => pilot.record(attempt, outcome).await?,
                Some(Event::Saved { attempt, checkpoint, .. }) => pilot.save(attempt, checkpoint).await?,
                _ => false,
            },
            () = tokio::time::sleep(mail::pause(pilot.last_activity, LONGEST_PAUSE)) => pilot.poll().await?,
        };
    }
    Ok(pilot.report(&Report::Left { orders_read: pilot.orders_read })?)
}

fn settings(config: &PilotConfig, dir: &AllocationDir, directory: &PilotDirectory) -> Settings {
    let PilotConfig {
        shape,
        program,
        site,
        readable,
        writable,
        mut hidden,
        guest_networks,
        kill_grace,
        max_processes,
        max_output,
        max_landlock_abi,
        profiles,
        ..
    } = config.clone();
    let scratch = if shape.machines > 1 { &dir.0 } else { directory.path() }.join("scratch");
    let Hardware { mut gpus, memory, .. } = Hardware::detect(&scratch);
    gpus.extend((gpus.len() as u32..shape.gpus).map(crate::Gpu::numbered));
    hidden.push(directory.path().into());
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    let environment = env::vars_os().filter_map(text).collect();
    Settings {
        dir: directory.dir.clone(),
        user: String::new(),
        allocation: Some(Allocation { machines: shape.machines, environment, program }),
        site,
        scratch,
        readable,
        writable,
        gpus,
        guest_networks,
        kill_grace,
        max_processes,
        max_output,
        memory,
        max_landlock_abi,
        hidden,
        profiles,
    }
}

struct Pilot {
    dir: AllocationDir,
    config: PilotConfig,
    is_confined: bool,
    cache: Cache,
    runner: Backend,
    files: FileStore,
    orders: Mail,
    reports: Mail,
    orders_read: u64,
    running: BTreeMap<AttemptId, Exported>,
    /// When it has too little time left for a further task, until it has said so.
    closes: Option<Instant>,
    last_activity: Instant,
    last_order: Instant,
}

/// Each of these says whether the pilot stays.
impl Pilot {
    async fn poll(&mut self) -> io::Result<bool> {
        // While the file server is away, tasks run on.
        for order in self.orders.receive().unwrap_or_default() {
            (self.orders_read, self.last_order) = (self.orders_read + 1, Instant::now());
            if !matches!(order, Order::Heartbeat | Order::Peek { .. }) {
                self.last_activity = self.last_order;
            }
            match order {
                Order::Launch(launch) => self.launch(launch).await?,
                Order::Cancel(attempt) => self.runner.cancel(attempt),
                Order::Evict(attempt, why) => self.runner.evict(attempt, why),
                Order::Forget(attempt) => self.forget(attempt),
                Order::Peek { number, attempt, question } => {
                    if self.answer(self.dir.peek(number), attempt, question).await.is_none() {
                        _ = fs::remove_file(self.dir.peek(number));
                    }
                    _ = self.report(&Report::Peeked(number));
                }
                Order::Heartbeat => {}
                Order::Leave => return Ok(false),
            }
        }
        if self.closes.take_if(|closes| closes.elapsed() > FIRST_TASK).is_some() {
            self.report(&Report::Spent)?;
        }
        Ok(!self.running.is_empty()
            || self.last_order.max(self.last_activity).elapsed() < ORPHANED_AFTER)
    }

    async fn save(&mut self, attempt: AttemptId, checkpoint: Checkpoint) -> io::Result<bool> {
        let Some(mut exported) = self.running.remove(&attempt) else { return Ok(true) };
        let (files, dir, tree) = (self.files.clone(), self.dir.clone(), checkpoint.files);
        let export = move || (exported.add(&files, (&dir, attempt), tree), exported);
        let (copied, exported) = spawn_blocking(export).await?;
        self.running.insert(attempt, exported);
        if let Err(error) = copied.and_then(|()| self.report(&Report::Saved(attempt, checkpoint))) {
            eprintln!("a checkpoint of {attempt} cannot be put in the spool: {error}");
        }
        Ok(true)
    }

    async fn record(&mut self, attempt: AttemptId, outcome: Outcome) -> io::Result<bool> {
        let files = self.files.clone();
        let (outputs, objects) = (self.dir.outputs(attempt), Vec::from_iter(outcome.objects()));
        let (home, has_files) = (attempt.job.home, !objects.is_empty());
        let export = move || {
            let export = |&it| spool::export(&files, home, it, &outputs, |write| write());
            let placed = spool::retry_while_full(|| objects.iter().try_for_each(export));
            // Only inputs are worth their room on this machine.
            let mut blobs = BTreeSet::new();
            for &object in &objects {
                _ = files.each_blob(home, object, |blob| Ok(_ = blobs.insert(blob)));
            }
            checkpoints::drop_from(&files, attempt, &blobs);
            placed
        };
        let exported = if has_files { spawn_blocking(export).await? } else { Ok(()) };
        let outcome = match exported {
            Ok(()) => outcome,
            Err(error) => {
                let fault = format!("cannot put its output in the spool: {error}");
                Outcome::bare(Ending::SiteFault(fault))
            }
        };
        self.forget(attempt);
        self.last_activity = Instant::now();
        // These are the signals of a batch system, as they end a task or a shell's child.
        let is_in_doubt = matches!(outcome.ending.exit_code(), Some(137 | 143))
            || matches!(outcome.ending, Ending::SiteFault(_));
        if self.closes.take_if(|closes| is_in_doubt || *closes <= Instant::now()).is_some() {
            self.report(&Report::Spent)?;
        }
        let report = if is_in_doubt { Report::Killed } else { Report::Ended };
        self.report(&report(attempt, outcome))?;
        Ok(!is_in_doubt)
    }
}

impl Pilot {
    async fn launch(&mut self, mut launch: Launch) -> io::Result<()> {
        let (attempt, home) = (launch.attempt, launch.attempt.job.home);
        let (files, spool) = (self.files.clone(), self.dir.spool());
        let (own, wants) = shared::split(&launch);
        let bundles = wants.iter().filter_map(|want| match want.source {
            Source::Software(it) if self.cache.find(want).is_none() => Some(Object::Tree(it)),
            _ => None,
        });
        let missing =
            Vec::from_iter(own.objects().chain(bundles).filter(|&it| !files.holds(home, it)));
        let fetch = move |object| {
            files.complete(home, object, |blob| {
                let path = spool::blob_path(&spool.inputs(), object, blob);
                files.add(home, fs::File::open(path)?).map(drop)
            })
        };
        let fetched = match self.config.must_confine {
            true if !self.is_confined && launch.is_guest => Err(io::Error::other(
                "its compute machine cannot confine tasks; see `allow_unconfined` under [tasks]",
            )),
            _ if missing.is_empty() => Ok(()),
            _ => spawn_blocking(|| missing.into_iter().try_for_each(fetch)).await?,
        };
        if let Err(error) = fetched {
            let outcome = Outcome::bare(Ending::StartFault(error.to_string()));
            return self.report(&Report::Ended(attempt, outcome));
        }
        // The site counts GPUs over its whole cluster, and an allocation has its own.
        launch.slot.gpus =
            (0..self.config.shape.gpus.div_ceil(self.config.shape.machines)).collect();
        self.running.insert(attempt, Exported::default());
        self.runner.launch(launch);
        Ok(())
    }

    /// Writes the answer to a question to a file, if there is one.
    async fn answer(&self, path: PathBuf, attempt: AttemptId, question: Question) -> Option<()> {
        let bytes = match question {
            Question::Log(stream, offset) => self.runner.peek(attempt, stream, offset).await?,
            Question::Usage => codec::encode(&self.runner.usage(attempt).await?),
            Question::Files(paths) => {
                let archive = self.runner.snapshot(attempt, paths).await?;
                return spawn_blocking(move || spool::place(&path, archive, 0o400))
                    .await
                    .ok()?
                    .ok();
            }
        };
        (!bytes.is_empty()).then(|| fs::write(path, bytes).ok())?
    }

    fn forget(&mut self, attempt: AttemptId) {
        self.runner.forget(attempt);
        self.running.remove(&attempt).into_iter().for_each(|it| it.close(&self.files, attempt));
    }

    fn report(&mut self, report: &Report) -> io::Result<()> {
        spool::retry_while_full(|| self.reports.send(report, false))
    }
}
