//! What a task reaches over IP.
//!
//! A task has a network namespace with its own loopback, unless it is given all that the host
//! reaches. A guest that asks for the network gets a gateway out of that namespace. Where there is
//! none, it stays on the host's network, and the proxy checks its connections.

pub(crate) mod container;
mod gateway;
mod links;
mod reach;

use std::os::fd::OwnedFd;
use std::sync::mpsc;
use std::{io, thread};

use serde::{Deserialize, Serialize};

pub(crate) use self::gateway::Gateway;
pub(super) use self::links::{enter, link_to_gateway};
pub use self::reach::GuestNetworks;
pub(super) use self::reach::{Reach, is_this_host};
use crate::{account, sys};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Network {
    /// Its own processes.
    Loopback,
    /// Also public addresses, the host's name servers, and these ranges.
    Public(GuestNetworks),
    /// All that the host does.
    Host,
}

/// As [`enter`], and leaves a thread outside to carry the namespace's traffic.
pub(super) fn enter_behind_gateway(reach: Reach, yields: bool) -> io::Result<Gateway> {
    let (gateway, sender) = start_gateway(reach, yields)?;
    enter()?;
    sender.send(link_to_gateway()?).map_err(|_| io::Error::other("the gateway has died"))?;
    Ok(gateway)
}

/// Starts the gateway's thread, which waits for its link.
fn start_gateway(reach: Reach, yields: bool) -> io::Result<(Gateway, mpsc::Sender<OwnedFd>)> {
    let (gateway, (sender, receiver)) = (Gateway::default(), mpsc::channel());
    let outside = gateway.clone();
    thread::Builder::new().spawn(move || {
        if yields {
            sys::lower_priority();
        }
        if let (Ok(()), Ok(link)) = (account::drop_capabilities(), receiver.recv()) {
            outside.serve(link, &reach);
        }
    })?;
    Ok((gateway, sender))
}
