//! A network between nodes that counts its bytes, and can stall and be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use crate::harness::{Lab, Node};

/// Either end of a pair may dial, so every node is reached through a door of the one proxy.
#[derive(Default)]
pub(crate) struct Proxy {
    shared: Arc<Shared>,
    doors: Vec<SocketAddr>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    flowing: Condvar,
}

#[derive(Default)]
struct State {
    bytes: usize,
    stall_at: Option<usize>,
    /// After each piece.
    pause: Duration,
    sockets: Vec<Arc<TcpStream>>,
    is_closed: bool,
}

impl Proxy {
    /// Starts a node that gives out only the proxy's address.
    pub(crate) fn start(&mut self, lab: &Lab, name: &str, flags: &[&str]) -> Node {
        let door = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = door.local_addr().unwrap();
        let mut node = lab.init(name, &[flags, &["--advertise", &address.to_string()]].concat());
        let (shared, behind) = (Arc::clone(&self.shared), node.address.clone());
        thread::spawn(move || shared.attend(&door, &behind));
        self.doors.push(address);
        node.start();
        node
    }

    /// The bytes that have crossed, in all directions.
    pub(crate) fn bytes(&self) -> usize {
        self.shared.state().bytes
    }

    /// Lets nothing more through once so many bytes have crossed.
    pub(crate) fn stall_at(&self, bytes: usize) {
        self.shared.state().stall_at = Some(bytes);
    }

    /// Slows each connection down to a few megabytes a second.
    pub(crate) fn throttle(&self) {
        self.shared.state().pause = Duration::from_millis(10);
    }

    /// Breaks every connection. New ones flow freely.
    pub(crate) fn cut(&self) {
        let mut state = self.shared.state();
        state.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        state.stall_at = None;
        self.shared.flowing.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.state().is_closed = true;
        self.cut();
        // Only a caller wakes a thread that accepts.
        self.doors.iter().for_each(|door| drop(TcpStream::connect(door)));
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn attend(self: Arc<Self>, door: &TcpListener, behind: &str) {
        for caller in door.incoming().flatten() {
            let mut state = self.state();
            if state.is_closed {
                return;
            }
            let Ok(node) = TcpStream::connect(behind) else { continue };
            let (caller, node) = (Arc::new(caller), Arc::new(node));
            for (from, to) in [(caller.clone(), node.clone()), (node, caller)] {
                to.set_nodelay(true).ok();
                state.sockets.push(Arc::clone(&to));
                let shared = Arc::clone(&self);
                thread::spawn(move || shared.carry(&from, &to));
            }
        }
    }

    fn carry(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let is_stalled = |state: &mut State| state.stall_at.is_some_and(|at| state.bytes >= at);
        let mut buffer = vec![0; 64 << 10];
        while let Ok(read @ 1..) = from.read(&mut buffer) {
            self.flowing.wait_while(self.state(), is_stalled).unwrap().bytes += read;
            if to.write_all(&buffer[..read]).is_err() {
                break;
            }
            let pause = self.state().pause;
            thread::sleep(pause);
        }
        to.shutdown(Shutdown::Both).ok();
    }
}
