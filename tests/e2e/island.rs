//! A network namespace with nothing but loopback, for programs that listen on every interface or
//! would dial a registry. It needs root.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::harness::{Lab, Ran};

/// One of those for documentation.
pub(crate) const ADDRESS: &str = "192.0.2.1";

pub(crate) struct Island {
    /// Its commands run in the namespace.
    pub(crate) lab: Lab,
    holder: Child,
}

impl Island {
    pub(crate) fn new() -> Self {
        let mut holder = Command::new("unshare")
            .args(["--net", "sh", "-c", "ip link set lo up && echo up && exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let said = BufReader::new(holder.stdout.take().unwrap()).lines().next();
        assert!(said.is_some(), "network namespaces need root");
        Self { lab: Lab::new().through(entering(&holder)), holder }
    }

    /// Moves the calling thread into the namespace, and gives that an address besides loopback.
    pub(crate) fn enter(&self) {
        let namespace = File::open(format!("/proc/{}/ns/net", self.holder.id())).unwrap();
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        let script =
            format!("ip link add spare up type bridge; ip address add {ADDRESS} dev spare");
        Ran::of(Command::new("sh").args(["-ec", &script])).ok();
    }

    /// The words that run a command in the namespace.
    pub(crate) fn entrance(&self) -> Vec<String> {
        entering(&self.holder)
    }
}

fn entering(holder: &Child) -> Vec<String> {
    vec!["nsenter".into(), format!("--net=/proc/{}/ns/net", holder.id())]
}

impl Drop for Island {
    fn drop(&mut self) {
        // Waiting closes its standard input.
        self.holder.wait().ok();
    }
}
