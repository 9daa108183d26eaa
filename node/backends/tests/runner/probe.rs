//! A task that tries one thing, and prints `ok` or the name of the error; or that holds a load.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};

use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use rustix::fs::{MemfdFlags, Mode, OFlags, XattrFlags};
use rustix::net::{self, AddressFamily, SendFlags, SocketType};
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
            let target = &target.replace("$TMPDIR", &std::env::var("TMPDIR").unwrap());
            let listener = UnixListener::bind(target)?;
            UnixStream::connect(target)?.write_all(b"!")?;
            listener.accept()?.0.read_exact(&mut [0])
        }
        "own-datagrams" => {
            let socket = UnixDatagram::bind(target)?;
            UnixDatagram::unbound()?.send_to(b"!", target)?;
            socket.recv(&mut [0]).map(drop)
        }
        "own-server" => {
            let listener = TcpListener::bind(target)?;
            TcpStream::connect(("localhost", listener.local_addr()?.port()))?.write_all(b"!")?;
            listener.accept()?.0.read_exact(&mut [0])
        }
        "listen" => {
            let _listener = TcpListener::bind(target)?;
            println!("listening");
            wait()
        }
        "fast-open" => {
            let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
            let to = std::net::SocketAddr::from(([127, 0, 0, 1], target.parse().unwrap()));
            let flags = SendFlags::from_bits_retain(libc::MSG_FASTOPEN as u32);
            Ok(net::sendto(socket, b"!", flags, &to).map(drop)?)
        }
        "connect-under-timer" => {
            let listener = UnixListener::bind("socket")?;
            interrupt_often(SaFlags::SA_RESTART)?;
            (0..target.parse().unwrap()).try_for_each(|_: u32| {
                connect_once("socket")?;
                listener.accept().map(drop)
            })
        }
        "connect-until-alarm" => {
            let listener = UnixListener::bind("socket")?;
            net::listen(&listener, 0)?;
            connect_once("socket")?;
            nix::unistd::alarm::set(1);
            handle_alarms(SaFlags::empty())?;
            connect_once("socket")
        }
        "terminal" => {
            let ends = nix::pty::openpty(None, None)?;
            rustix::io::write(&ends.master, b"!\n")?;
            std::fs::File::from(ends.slave).read_exact(&mut [0])
        }
        "tmpfile" => tmpfile()?.write_all(b"!"),
        "fill-tmpfile" => hold(tmpfile()?),
        "fill-memory-file" => hold(rustix::fs::memfd_create("held", MemfdFlags::empty())?.into()),
        "set-attribute" => {
            Ok(rustix::fs::setxattr(target, "user.mark", b"!", XattrFlags::empty())?)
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
            println!("{}", nix::unistd::getpid());
            wait()
        }
        _ => panic!("no such probe: {action}"),
    }
}

/// As the C library opens it.
fn tmpfile() -> io::Result<std::fs::File> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::EXCL;
    Ok(rustix::fs::openat(rustix::fs::CWD, "/tmp", flags, Mode::RWXU)?.into())
}

/// Writes 64 MiB, and keeps the file open.
fn hold(mut file: std::fs::File) -> io::Result<()> {
    io::copy(&mut io::repeat(1).take(64 << 20), &mut file)?;
    wait()
}

/// Unlike the standard library, this does not try again.
fn connect_once(path: &str) -> io::Result<()> {
    let socket = net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
    Ok(net::connect(socket, &net::SocketAddrUnix::new(path)?)?)
}

#[allow(unsafe_code)]
fn handle_alarms(flags: SaFlags) -> io::Result<()> {
    extern "C" fn nothing(_: libc::c_int) {}
    let action = SigAction::new(SigHandler::Handler(nothing), flags, SigSet::empty());
    // SAFETY: the handler does nothing.
    Ok(unsafe { sigaction(Signal::SIGALRM, &action) }.map(drop)?)
}

fn interrupt_often(flags: SaFlags) -> io::Result<()> {
    handle_alarms(flags)?;
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(std::time::Duration::from_millis(2));
            _ = nix::sys::signal::kill(nix::unistd::getpid(), Signal::SIGALRM);
        }
    });
    Ok(())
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

/// The answer of one probe, for which a daemon is attached.
pub(crate) async fn ask(site: &Site, [action, target]: &[&str; 2]) -> String {
    answer(&mut site.attach().await, work(site, action, target)).await
}
