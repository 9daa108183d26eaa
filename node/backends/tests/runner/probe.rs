//! A task that tries one thing, and prints `ok` or the name of the error; or that holds a load.

use std::io::{self, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};

use nix::errno::Errno;
use smartgrid_proto::{Work, codec};

use crate::site::{Daemon, Site, command, text};

pub(crate) const PART: &str = "--probe";

pub(crate) fn play(words: &[String]) {
    match attempt(&words[0], &words[1]) {
        Ok(()) => print!("ok"),
        Err(error) => print!("{:?}", error.raw_os_error().map_or(Errno::EIO, Errno::from_raw)),
    }
}

fn attempt(action: &str, target: &str) -> io::Result<()> {
    match action {
        "tcp" => TcpStream::connect(target).map(drop),
        "udp" => UdpSocket::bind("127.0.0.1:0")?.send_to(b"hello", target).map(drop),
        "unix" => UnixStream::connect(target).map(drop),
        "abstract" => UnixStream::connect_addr(&SocketAddr::from_abstract_name(target)?).map(drop),
        "datagram" => UnixDatagram::pair()?.0.send_to(b"hello", target).map(drop),
        "own-socket" => {
            let listener = UnixListener::bind(target)?;
            UnixStream::connect(target)?.write_all(b"!")?;
            listener.accept()?.0.read_exact(&mut [0])
        }
        "truncate" => Ok(nix::unistd::truncate(target, 0)?),
        "open-truncating" => {
            std::fs::File::options().read(true).custom_flags(libc::O_TRUNC).open(target).map(drop)
        }
        "read-memory" => {
            let pid = nix::unistd::Pid::from_raw(target.parse().unwrap());
            let remote = [nix::sys::uio::RemoteIoVec { base: 0, len: 1 }];
            nix::sys::uio::process_vm_readv(pid, &mut [io::IoSliceMut::new(&mut [0])], &remote)?;
            Ok(())
        }
        "greet-runner" => {
            let (path, key) = target.rsplit_once(' ').unwrap();
            greet(path.as_ref(), key.parse().unwrap())
        }
        "threads" => {
            for _ in 0..target.parse().unwrap() {
                _ = std::thread::Builder::new().spawn(wait);
            }
            wait()
        }
        "spread" => {
            let _untouched = std::hint::black_box(Vec::<u8>::with_capacity(1 << 30));
            let mut cached = std::fs::File::create(format!("{target}/cached"))?;
            io::copy(&mut io::repeat(1).take(64 << 20), &mut cached)?;
            println!("{}", nix::unistd::getppid());
            wait()
        }
        _ => panic!("no such probe: {action}"),
    }
}

fn wait() -> io::Result<()> {
    loop {
        std::thread::park();
    }
}

/// Succeeds if the runner answers.
pub(crate) fn greet(socket: &std::path::Path, key: u128) -> io::Result<()> {
    let mut socket = UnixStream::connect(socket)?;
    let key = codec::encode(&key);
    socket.write_all(&[&(key.len() as u32).to_le_bytes(), &key[..]].concat())?;
    socket.read_exact(&mut [0])
}

pub(crate) fn work(site: &Site, action: &str, target: &str) -> Work {
    let me = site.input("probe", std::fs::read("/proc/self/exe").unwrap(), true);
    Work { inputs: vec![me], action: command("./probe", &[PART, action, target]) }
}

pub(crate) async fn answer(daemon: &mut Daemon, work: Work) -> String {
    let outcome = daemon.run(work).await;
    assert!(outcome.ending.is_success(), "{outcome:?}");
    text(&outcome.stdout)
}
