//! The pilot: the program of an allocation. It runs tasks through a runner, just as a node does on its
//! own machine, and writes an exit record for each.

mod directory;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs, io};

use smartgrid_datastore::FileStore;
use smartgrid_proto::{AttemptId, Blob, Ending, Launch, Outcome};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use self::directory::PilotDirectory;
use super::mail::{self, Mail};
use super::messages::{Order, Report, Terms};
use super::spool::{self, AllocationDir};
use crate::{Allocation, Confinement, Error, Event, Hardware, Local, Settings};

/// The command of this program that is to call [`serve_as_pilot`] with its one argument.
pub const PILOT: &str = "pilot";

/// With no task and no word from its node for this long, a pilot gives its machine back.
const ORPHANED: Duration = Duration::from_secs(45);
/// However short its window, an allocation waits this long for a first task.
const FIRST_TASK: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Serves the allocation in this directory until it is told to leave, or the batch system ends it.
pub async fn serve_as_pilot(directory: PathBuf) -> Result<(), Error> {
    let dir = AllocationDir(directory);
    let (terms, mut told_to_go) = (Terms::read(&dir)?, signal(SignalKind::terminate())?);
    // Whatever its directives say, a batch system may start a job twice.
    fs::File::create_new(dir.started())?;
    let name = format!("smartgrid-{}", dir.0.file_name().unwrap_or_default().display());
    let directory =
        PilotDirectory::open(terms.scratch.clone().unwrap_or_else(env::temp_dir).join(name))?;
    let (settings, files) =
        (settings(&terms, &dir, &directory), FileStore::open(&directory.dir.files())?);
    let is_confined = Confinement::probe(&settings).meets_minimum();
    let (runner, mut events) = Local::attach_without_cgroups(settings, files.clone()).await?;
    events.recv().await;

    let (orders, reports, now) =
        (Mail::new(dir.orders()), Mail::new(dir.reports()), Instant::now());
    let mut pilot = Pilot {
        closes: Some(now + terms.window),
        last_news: now,
        last_order: now,
        obeyed: 0,
        store: directory.dir.files(),
        running: BTreeSet::new(),
        dir,
        terms,
        is_confined,
        runner,
        files,
        orders,
        reports,
    };
    pilot.report(&Report::Up)?;
    let mut stays = true;
    while stays {
        stays = tokio::select! {
            // The batch system signals the task too, whose end is then not its own doing.
            biased;
            _ = told_to_go.recv() => false,
            event = events.recv() => match event {
                Some(Event::Ended { attempt, outcome }) => pilot.record(attempt, outcome).await?,
                _ => false,
            },
            () = tokio::time::sleep(mail::pause(pilot.last_news, LONGEST_PAUSE)) => pilot.look().await?,
        };
    }
    Ok(pilot.report(&Report::Left { obeyed: pilot.obeyed })?)
}

fn settings(terms: &Terms, dir: &AllocationDir, directory: &PilotDirectory) -> Settings {
    let Terms {
        shape,
        program,
        site,
        readable,
        writable,
        mut hidden,
        kill_grace,
        max_processes,
        max_output,
        max_landlock_abi,
        profiles,
        ..
    } = terms.clone();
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
    terms: Terms,
    is_confined: bool,
    runner: Local,
    files: FileStore,
    store: PathBuf,
    orders: Mail,
    reports: Mail,
    obeyed: u64,
    running: BTreeSet<AttemptId>,
    /// When it has too little time left for a further task, until it has said so.
    closes: Option<Instant>,
    last_news: Instant,
    last_order: Instant,
}

/// Each of these says whether the pilot stays.
impl Pilot {
    async fn look(&mut self) -> io::Result<bool> {
        // While the file server is away, tasks run on.
        for order in self.orders.receive().unwrap_or_default() {
            (self.obeyed, self.last_order) = (self.obeyed + 1, Instant::now());
            if !matches!(order, Order::Stay | Order::Peek { .. }) {
                self.last_news = self.last_order;
            }
            match order {
                Order::Launch(launch) => self.launch(launch).await?,
                Order::Cancel(attempt) => self.runner.cancel(attempt),
                Order::Forget(attempt) => {
                    self.running.remove(&attempt);
                    self.runner.forget(attempt);
                }
                Order::Peek { number, attempt, stream, offset } => {
                    if let Some(bytes) =
                        self.runner.peek(attempt, stream, offset).await.filter(|it| !it.is_empty())
                    {
                        _ = fs::write(self.dir.peek(number), bytes);
                    }
                    _ = self.report(&Report::Peeked(number));
                }
                Order::Stay => {}
                Order::Leave => return Ok(false),
            }
        }
        if self.closes.take_if(|closes| closes.elapsed() > FIRST_TASK).is_some() {
            self.report(&Report::Spent)?;
        }
        Ok(!self.running.is_empty() || self.last_order.max(self.last_news).elapsed() < ORPHANED)
    }

    async fn record(&mut self, attempt: AttemptId, outcome: Outcome) -> io::Result<bool> {
        let (files, outputs, blobs) =
            (self.files.clone(), self.dir.outputs(attempt), Vec::from_iter(outcome.blobs()));
        let store = self.store.clone();
        let export = move || {
            let place = |blob: &Blob| {
                spool::place(
                    &outputs.join(blob.hash.to_string()),
                    files.read(attempt.job.home, *blob, 0)?,
                    0o400,
                )
            };
            let placed = spool::patiently(|| {
                fs::create_dir_all(&outputs).and_then(|()| blobs.iter().try_for_each(place))
            });
            // Only inputs are worth their room on this machine.
            let stored = FileStore::list(&store)?.into_iter().filter(|it| blobs.contains(&it.blob));
            stored.for_each(|it| _ = files.take_out(&it));
            placed
        };
        let exported =
            if outcome.blobs().next().is_some() { spawn_blocking(export).await? } else { Ok(()) };
        let outcome = exported.map_or_else(
            |error| {
                Outcome::bare(Ending::SiteFault(format!(
                    "cannot put its output in the spool: {error}"
                )))
            },
            |()| outcome,
        );
        self.runner.forget(attempt);
        self.running.remove(&attempt);
        self.last_news = Instant::now();
        // These are the signals of a batch system, as they end a task or a shell's child.
        let is_in_doubt = matches!(outcome.ending.exit_code(), Some(137 | 143))
            || matches!(outcome.ending, Ending::SiteFault(_));
        if self.closes.take_if(|closes| is_in_doubt || *closes <= Instant::now()).is_some() {
            self.report(&Report::Spent)?;
        }
        self.report(&if is_in_doubt {
            Report::Killed(attempt, outcome)
        } else {
            Report::Ended(attempt, outcome)
        })?;
        Ok(!is_in_doubt)
    }
}

impl Pilot {
    async fn launch(&mut self, mut launch: Launch) -> io::Result<()> {
        let (attempt, home) = (launch.attempt, launch.attempt.job.home);
        let is_refused =
            !self.is_confined && self.terms.trusted.is_some_and(|trusted| trusted != home);
        let (files, spool) = (self.files.clone(), self.dir.spool());
        let missing =
            Vec::from_iter(launch.work.blobs().filter(|&blob| !files.contains(home, blob)));
        let fetched = match missing.is_empty() {
            _ if is_refused => Err(io::Error::other(
                "its compute machine cannot confine tasks; see `allow_unconfined` under [tasks]",
            )),
            true => Ok(()),
            false => {
                spawn_blocking(move || {
                    missing.into_iter().try_for_each(|blob| {
                        files.add(home, fs::File::open(spool.input(blob.hash))?).map(drop)
                    })
                })
                .await?
            }
        };
        if let Err(error) = fetched {
            return self.report(&Report::Ended(
                attempt,
                Outcome::bare(Ending::StartFault(error.to_string())),
            ));
        }
        // The site counts GPUs over its whole cluster, and an allocation has its own.
        launch.slot.gpus = (0..self.terms.shape.gpus.div_ceil(self.terms.shape.machines)).collect();
        self.running.insert(attempt);
        self.runner.launch(launch);
        Ok(())
    }

    fn report(&mut self, report: &Report) -> io::Result<()> {
        spool::patiently(|| self.reports.send(report, false))
    }
}
