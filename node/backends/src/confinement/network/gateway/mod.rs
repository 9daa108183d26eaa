//! The gateway: a thread of the helper that stays on the host's network.
//!
//! It gets every packet that leaves the task's namespace. For each TCP connection and each exchange
//! of UDP datagrams that the task may have, it opens an ordinary socket of its own, and copies
//! between the two. Nothing else passes, and nobody can connect from outside.

mod link;
mod tcp;
mod udp;

use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use self::link::{Link, Payload};
use super::Reach;

/// The most connections at once, and the most exchanges of datagrams. Each takes one of the
/// helper's descriptors, of which it may have only 1,024.
const MAX_FLOWS: usize = 400;

/// The most packets that are read before the host's sockets get a turn.
const BURST: usize = 64;

/// The end of a task waits for the last of what it has sent to go out, until nothing has moved for
/// the first of these times, or for the second in all. The remote end is then sent a reset.
const FLUSH: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(600)];

/// The task's address and port, and those that it sends to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Flow {
    task: SocketAddr,
    remote: SocketAddr,
}

#[derive(Clone, Default)]
pub(crate) struct Gateway {
    /// How many bytes its connections have carried out, while more may be to come from one of them.
    sending: Arc<Mutex<Option<u64>>>,
}

impl Gateway {
    /// Call it once the task's processes have ended. The kernel would go on sending what they
    /// wrote, but the gateway may end with its helper.
    pub(crate) fn flush(&self) {
        let (start, mut last) = (Instant::now(), (0, Instant::now()));
        while let Some(sent) = self.sending.lock().ok().and_then(|it| *it) {
            if sent != last.0 {
                last = (sent, Instant::now());
            }
            if last.1.elapsed() > FLUSH[0] || start.elapsed() > FLUSH[1] {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub(super) fn serve(&self, socket: OwnedFd, reach: &Reach) {
        let link = Link::new(socket);
        let (mut tcp, mut udp) = (tcp::Connections::new(&link), udp::Exchanges::default());
        let mut buffer = vec![0; 2 << 16];
        loop {
            for _ in 0..BURST {
                let Some(packet) = link.receive(&mut buffer) else { break };
                match link::parse(packet) {
                    Some((flow, Payload::Tcp { opens })) => {
                        tcp.on_packet(flow, opens, packet, reach)
                    }
                    Some((flow, Payload::Udp(bytes))) => udp.on_datagram(flow, bytes, reach),
                    None => {}
                }
            }
            let pause = tcp.advance(|sending| _ = self.sending.lock().map(|mut it| *it = sending));
            udp.advance(&link, &mut buffer);

            let own = (link.as_fd(), PollFlags::IN);
            let all = tcp.interests().chain(udp.interests()).chain([own]);
            let mut fds =
                Vec::from_iter(all.map(|(fd, flags)| PollFd::from_borrowed_fd(fd, flags)));
            _ = poll(&mut fds, pause.and_then(|it| Timespec::try_from(it).ok()).as_ref());
        }
    }
}
