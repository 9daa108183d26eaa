//! A Python index and conda channel on loopback that asks for a password.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use smartgrid_software::Bundle;

use crate::user::{User, stdout};

pub(crate) const PASSWORD: &str = "open-sesame";
const AUTHORIZATION: &str = "Basic bWU6b3Blbi1zZXNhbWU=";

pub(crate) struct Index {
    /// With the user and the password.
    pub url: String,
    root: PathBuf,
}

impl Index {
    pub(crate) fn start(user: &User) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://me:{PASSWORD}@{}", listener.local_addr().unwrap());
        let index = Self { url, root: user.root.path().join("index") };
        index.release("1.0");
        let root = index.root.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(path) = head.first().and_then(|it| it.split(' ').nth(1)) else { continue };
                let file = if path.ends_with('/') { "index.html" } else { "" };
                let (status, body) = match std::fs::read(root.join(format!(".{path}{file}"))) {
                    _ if !head.iter().any(|it| it.ends_with(AUTHORIZATION)) => (401, Vec::new()),
                    Ok(body) => (200, body),
                    Err(_) => (404, Vec::new()),
                };
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status} -\r\nContent-Type: text/html\r\nContent-Length: {}\r\n\
                     Cache-Control: no-store\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                if !head[0].starts_with("HEAD") {
                    let _ = stream.write_all(&body);
                }
            }
        });
        index
    }

    pub(crate) fn release(&self, version: &str) {
        let mut command = Command::new("python3");
        stdout(command.args(["-c", include_str!("make_index.py")]).arg(&self.root).arg(version));
    }
}

/// Looks inside the wheels too.
pub(crate) fn assert_no_password(bundle: &Bundle) {
    let search = "import pathlib, sys, zipfile
for path in filter(pathlib.Path.is_file, pathlib.Path(sys.argv[1]).rglob('*')):
    parts = [bytes(path), path.read_bytes()]
    if path.suffix == '.whl':
        parts += map(zipfile.ZipFile(path).read, zipfile.ZipFile(path).namelist())
    assert not any(sys.argv[2].encode() in part for part in parts), path";
    stdout(Command::new("python3").args(["-c", search]).arg(&bundle.directory).arg(PASSWORD));
}
