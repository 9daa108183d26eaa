//! A client of the API that costs next to nothing, as it shares the machine with the node.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use crate::harness::Node;

fn request(token: &str, route: &str, body: &str) -> String {
    format!(
        "{route} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        token.trim(),
        body.len()
    )
}

fn open(home: &Node) -> (BufReader<UnixStream>, String) {
    let socket = UnixStream::connect(home.dir().join("api.sock")).unwrap();
    (BufReader::new(socket), fs::read_to_string(home.dir().join("token")).unwrap())
}

/// Sends one request on a new connection.
pub(crate) fn connect(home: &Node, route: &str, body: &str) -> BufReader<UnixStream> {
    let (mut socket, token) = open(home);
    socket.get_mut().write_all(request(&token, route, body).as_bytes()).unwrap();
    socket
}

/// Submits jobs on one connection, each when the last has been acknowledged.
pub(crate) fn submit(home: &Node, jobs: impl Iterator<Item = impl AsRef<str>>) {
    let (mut socket, token) = open(home);
    for job in jobs {
        let request = request(&token, "POST /api/v1/jobs", job.as_ref());
        socket.get_mut().write_all(request.as_bytes()).unwrap();
        let lines = socket.by_ref().lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut answer = vec![0; length.parse().unwrap()];
        socket.read_exact(&mut answer).unwrap();
        assert_eq!(head[0], "HTTP/1.1 200 OK", "{}", String::from_utf8_lossy(&answer));
    }
}
