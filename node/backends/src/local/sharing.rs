//! Having a task's data and software ready, with one thread for each that is not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use smartgrid_proto::{AttemptId, Ending, Launch, Size};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinHandle, JoinSet, spawn_blocking};

use super::inputs::Wanted;
use super::install::Installer;
use super::layout;
use super::session::Places;
use crate::profile::Puller;
use crate::shared::{self, Cache, Key, Lease, Purge, Retention, Shares, Source, Variables, Want};

/// A launch that has only its own inputs left to be placed.
pub(super) struct Prepared {
    pub launch: Launch,
    pub shares: Shares,
    pub variables: Variables,
    pub leases: Vec<Arc<Lease>>,
}

/// Keeps an attempt waiting for as long as it exists.
pub(super) struct Wait(AbortHandle);

impl Drop for Wait {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// An item that is being made, for as long as an attempt waits for it.
struct Making {
    made: watch::Receiver<Option<Result<Arc<Lease>, String>>>,
    _wanted: Wanted,
}

pub(super) struct Sharing {
    cache: Cache,
    places: Arc<Places>,
    installer: Installer,
    puller: Option<Puller>,
    making: BTreeMap<Key, Weak<Making>>,
    waits: JoinSet<(AttemptId, Result<Prepared, Ending>)>,
    pruning: Option<JoinHandle<()>>,
}

impl Prepared {
    pub(super) fn new(launch: Launch) -> Self {
        Self { launch, shares: Shares::default(), variables: Variables::new(), leases: Vec::new() }
    }

    fn add(&mut self, want: &Want, lease: Arc<Lease>) {
        self.shares.add(want, &lease.item);
        self.variables.extend(lease.variables.clone());
        self.leases.push(lease);
    }
}

impl Sharing {
    pub(super) fn new(
        cache: Cache,
        places: Arc<Places>,
        installer: Installer,
        puller: Option<Puller>,
    ) -> Self {
        let (making, waits) = Default::default();
        Self { cache, places, installer, puller, making, waits, pruning: None }
    }

    /// If the launch has to wait, [`Self::next`] returns it later.
    pub(super) fn prepare(&mut self, launch: &Launch) -> Result<Prepared, Wait> {
        let (launch, mut wants) = shared::split(launch);
        wants.extend(self.puller.as_ref().and_then(|it| it.want(&launch)));
        let found = Vec::from_iter(wants.into_iter().map(|want| {
            let lease = self.cache.find(&want).ok_or_else(|| self.make(&want, &launch));
            (want, lease.map(Arc::new))
        }));
        let (attempt, mut prepared) = (launch.attempt, Prepared::new(launch));
        if found.iter().all(|(_, lease)| lease.is_ok()) {
            let found = found.into_iter().filter_map(|(want, lease)| Some((want, lease.ok()?)));
            found.for_each(|(want, lease)| prepared.add(&want, lease));
            return Ok(prepared);
        }
        let wait = async move {
            for (want, lease) in found {
                match lease {
                    Ok(lease) => prepared.add(&want, lease),
                    Err(making) => prepared.add(&want, making.wait(&want).await?),
                }
            }
            Ok(prepared)
        };
        Err(Wait(self.waits.spawn(async move { (attempt, wait.await) })))
    }

    /// An attempt whose wait is over. Loses nothing if it is cancelled.
    pub(super) async fn next(&mut self) -> Option<(AttemptId, Result<Prepared, Ending>)> {
        loop {
            if let Ok(over) = self.waits.join_next().await? {
                return Some(over);
            }
        }
    }

    fn make(&mut self, want: &Want, launch: &Launch) -> Arc<Making> {
        self.making.retain(|_, making| making.strong_count() > 0);
        if let Some(making) = self.making.get(&want.key).and_then(Weak::upgrade) {
            return making;
        }
        let ((sender, made), wanted) = (watch::channel(None), Wanted::default());
        let interest = wanted.interest();
        let making = Arc::new(Making { made, _wanted: wanted });
        self.making.insert(want.key, Arc::downgrade(&making));

        let (cache, places) = (self.cache.clone(), Arc::clone(&self.places));
        let (installer, want, launch) = (self.installer.clone(), want.clone(), launch.clone());
        let puller = self.puller.clone();
        spawn_blocking(move || {
            let made = match want.source {
                Source::Image(ref image) => puller
                    .expect("only a puller wants an image")
                    .obtain(&cache, &want, image, &interest),
                Source::Data(_) => {
                    layout::share(&cache, &places.files, &places.account, &launch, &want, &interest)
                }
                Source::Software(bundle) => cache.obtain(&want, &interest, |item| {
                    cache.make_room(want.size(), launch.is_guest)?;
                    installer.install(&places, &launch, bundle, item, &interest)
                }),
            };
            _ = sender.send(Some(made.map(Arc::new).map_err(|it| it.to_string())));
        });
        making
    }

    pub(super) fn prune(&mut self, retention: Retention) {
        let cache = self.cache.clone();
        let prune = move || cache.prune(retention, Size(0), &BTreeSet::new());
        self.pruning = Some(spawn_blocking(prune));
    }

    pub(super) fn purge(&self, purge: Purge) {
        self.cache.purge_in_background(purge);
    }

    /// Scratch may be on another disk than the one that the node watches.
    pub(super) fn prune_if_short(&mut self) {
        if self.pruning.as_ref().is_none_or(JoinHandle::is_finished)
            && self.cache.is_crowded(Size(0))
        {
            self.prune(Retention::ALL);
        }
    }
}

impl Making {
    async fn wait(&self, want: &Want) -> Result<Arc<Lease>, Ending> {
        let made = self.made.clone().wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        made.unwrap_or_else(|| Err("its thread has died".into())).map_err(|cause| {
            match &want.source {
                Source::Data(_) => Ending::StartFault(format!("cannot lay out its data: {cause}")),
                Source::Software(_) => {
                    Ending::StartFault(format!("cannot install its software: {cause}"))
                }
                Source::Image(image) => Puller::ending(image, &cause),
            }
        })
    }
}
