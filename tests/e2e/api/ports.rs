//! Where a node agrees to serve HTTP, and to how many.

use std::io::Read;
use std::net::{TcpListener, TcpStream};

use super::http::Caller;
use crate::harness::{Lab, PATIENCE, eventually};

#[test]
fn an_address_beyond_loopback_is_refused_without_tls() {
    let lab = Lab::new();
    let init = ["--dir", "node", "init", "--name", "node", "--listen", "none", "--http"];
    lab.run(&[&init[..], &["0.0.0.0:0"]].concat())
        .refuses(2, &["in the clear", "--http-certificate", "allow_plaintext"]);
    lab.write("junk.pem", "junk");
    let tls = ["127.0.0.1:0", "--http-certificate", "junk.pem", "--http-key", "junk.pem"];
    lab.run(&[&init[..], &tls].concat()).refuses(2, &["junk.pem", "no certificate"]);
    assert!(!lab.path("work/node").exists());
    lab.run(&[&init[..], &["0.0.0.0:0", "--http-allow-plaintext"]].concat()).ok();

    let home = lab.init("home", &["--cores", "0", "--http", "127.0.0.1:0"]);
    home.configure("127.0.0.1:0", "0.0.0.0:0");
    home.run(&["start"]).refuses(2, &["in the clear"]);
}

#[test]
fn a_port_that_is_taken_is_explained() {
    let (lab, taken) = (Lab::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    let home = lab.init("home", &["--cores", "0", "--http", &address]);
    home.run(&["start"]).refuses(2, &["cannot serve HTTP", "under [http]"]);
}

#[test]
fn idle_connections_neither_keep_the_operator_out_nor_stay_for_ever() {
    let lab = Lab::new().and_through(["/bin/sh", "-c", "ulimit -n 256; exec \"$@\"", "sh"]);
    let home = lab.found("home", &["--cores", "0", "--http", "127.0.0.1:0"]);
    let operator = Caller::operator(&home);
    let connect = |_| TcpStream::connect(&operator.url["http://".len()..]).unwrap();
    let idle = Vec::from_iter((0..64).map(connect));

    operator.get("//health").refuses(503, "already serves 64 clients");
    home.submit(&["--", "true"]);
    for mut connection in idle {
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(connection.read(&mut [0]).unwrap(), 0);
    }
    eventually("there are seats again", || operator.get("//health").text == "ok\n");
    assert!(home.log().contains(&operator.url));
}
