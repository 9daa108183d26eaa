//! Getting over a disk so full that not even the store can be written.
//!
//! sled is of no use after a failed write until it is opened anew. The node does that by starting
//! afresh in the same process, which to all its parts is a crash like any other.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use smartgrid_cli::{Exit, Failure};
use smartgrid_datastore::{NodeDir, Room, StoreError};
use smartgrid_server::Api;
use tokio::time::sleep;
use tracing::warn;

const PAUSE: Duration = Duration::from_millis(500);

pub(super) fn is_the_cause(error: &StoreError, room: &Room) -> bool {
    let StoreError::Io(error) = error else { return false };
    Room::is_lacking(error) || room.is_exhausted()
}

/// Returns only if that fails.
pub(super) async fn start_afresh() -> Failure {
    sleep(PAUSE).await;
    let program = env::current_exe().ok().filter(|path| path.exists());
    let error = Command::new(program.unwrap_or_else(|| "/proc/self/exe".into()))
        .args(env::args_os().skip(1))
        .exec();
    Failure::new(Exit::Failed, format!("the node cannot start afresh: {error}"))
}

/// Tells clients what is the matter, for as long as there is no room for the store.
pub(super) async fn wait_for_room(dir: &NodeDir, room: &Room) {
    let is_stuck = || room.is_full() && room.is_exhausted();
    if !is_stuck() {
        return;
    }
    warn!("the disk is full; the node waits until there is room");
    let refusing = super::directory::serve_api(dir.clone(), Api::serve_full_disk).map(tokio::spawn);
    while is_stuck() {
        sleep(PAUSE).await;
    }
    refusing.iter().for_each(|server| server.abort());
}
