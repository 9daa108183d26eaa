//! The command line with `--url`.

use std::fs;
use std::net::TcpListener;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, date_time_ymd};
use rustix::process::Signal;

use super::http::{Caller, serving};
use crate::harness::{Lab, Node, Ran};

/// Runs a command as this caller, with a home of their own and no node's directory.
fn run_as(lab: &Lab, home: &str, caller: &Caller, arguments: &[&str]) -> Ran {
    let mut command = lab.command(arguments);
    command.env("HOME", lab.path(home)).env("SMARTGRID_URL", &caller.url);
    Ran::of(command.env("SMARTGRID_TOKEN", &caller.token))
}

#[test]
fn a_remote_user_submits_follows_and_fetches() {
    let lab = Lab::new();
    let home = serving(&lab, 1);
    let alice = Caller::user(&home, "alice");
    let run = |arguments: &[&str]| run_as(&lab, "alice", &alice, arguments);
    (0..30).for_each(|number| drop(lab.write(&format!("in/{number}"), format!("{number}\n"))));

    let script = "cat in/* | wc -l | tee count";
    let counted = run(&["run", "--input", "in", "--output", "count", "--", "sh", "-c", script]);
    assert_eq!(counted.ok(), "30\n");
    run(&["fetch", "last", "--to", "out"]).ok();
    assert_eq!(fs::read_to_string(lab.path("work/out/count")).unwrap(), "30\n");
    run(&["submit", "--wait", "--after", "last", "--", "true"]).ok();
    run(&["jobs"]).prints(&["alice"]);
    run(&["sites"]).prints(&["up (here)"]);
    run(&["drain"]).refuses(2, &["only the node's operator"]);
    run(&["backup", "node.tar"]).refuses(2, &["only on a node's directory"]);
    // --dir sets aside both the URL and the token of the environment.
    run(&["--dir", home.dir().to_str().unwrap(), "token", "list"]).prints(&["alice"]);

    let token = home.dir().join("token");
    lab.run(&["doctor", "--url", &alice.url, "--token-file", token.to_str().unwrap()])
        .prints(&["back end"]);
}

#[test]
fn another_homes_job_is_there_for_a_user_only_with_its_owners_key() {
    let lab = Lab::new();
    let gateway = serving(&lab, 0);
    let home = gateway.admit("other", &["--cores", "1"]);
    let job = home.submit(&["--wait", "--", "echo", "secret"]);
    let user = Caller::user(&gateway, "user");
    gateway.until_it_sees(2);

    assert_eq!(run_as(&lab, "home", &user, &["logs", &job]).ok(), "secret\n");
    // The first time without a key, and the second time with one of their own.
    for _ in 0..2 {
        for command in ["status", "tasks", "cancel"] {
            run_as(&lab, "stranger", &user, &[command, &job]).refuses(2, &["there is no job"]);
        }
        run_as(&lab, "stranger", &user, &["submit", "--", "true"]).ok();
    }
}

#[test]
fn each_mistake_in_reaching_a_node_is_named() {
    let lab = Lab::new();
    let home = serving(&lab, 0);
    let Caller { url, token } = Caller::user(&home, "alice");
    let jobs = |url: &str, token: &str| lab.run(&["jobs", "--url", url, "--token", token]);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();

    lab.run(&["jobs", "--url", &url]).refuses(2, &["needs a token", "SMARTGRID_TOKEN"]);
    jobs(&url, "wrong").refuses(2, &["not one of this node's", "token create"]);
    jobs(&url, "two words").refuses(2, &["not a token"]);
    jobs(&url["http://".len()..], &token).refuses(2, &["https://HOST:PORT"]);
    jobs(&format!("http://{closed}"), &token).refuses(3, &["cannot reach", "under [http]"]);
    jobs(&format!("http://{}", home.address), &token).says(3, &["hint"]);
    let authority = lab.write("ca.pem", Made::authority("127.0.0.1", 9999).certificate.pem());
    let https = url.replace("http", "https");
    lab.run(&[
        "jobs",
        "--url",
        &https,
        "--token",
        &token,
        "--ca-file",
        authority.to_str().unwrap(),
    ])
    .refuses(3, &["does not speak TLS", "http://"]);
    lab.run(&["start", "--url", &url]).refuses(2, &["only on a node's directory"]);
}

struct Made {
    certificate: rcgen::Certificate,
    key: KeyPair,
}

impl Made {
    /// As `openssl req -x509` makes it, for a host and until a year.
    fn authority(host: &str, until: i32) -> Self {
        let mut terms = CertificateParams::new([host.into()]).unwrap();
        terms.distinguished_name.push(DnType::CommonName, "authority");
        terms.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        terms.not_after = date_time_ymd(until, 1, 1);
        let key = KeyPair::generate().unwrap();
        Self { certificate: terms.self_signed(&key).unwrap(), key }
    }

    fn sign(&self, host: &str) -> Self {
        let (terms, key) = (CertificateParams::new([host.into()]), KeyPair::generate().unwrap());
        let certificate = terms.unwrap().signed_by(&key, &self.certificate, &self.key).unwrap();
        Self { certificate, key }
    }

    fn install(&self, lab: &Lab) {
        lab.write("own.pem", self.certificate.pem());
        lab.write("key.pem", self.key.serialize_pem());
    }
}

fn serving_tls(lab: &Lab, own: &Made) -> Node {
    own.install(lab);
    let tls = ["--http-certificate", "own.pem", "--http-key", "key.pem"];
    lab.found("home", &[&["--cores", "1", "--http", "127.0.0.1:0"], &tls[..]].concat())
}

#[test]
fn https_works_for_whoever_trusts_the_authority() {
    let (lab, authority) = (Lab::new(), Made::authority("ca", 9999));
    let home = serving_tls(&lab, &authority.sign("127.0.0.1"));
    let alice = Caller::user(&home, "alice");
    let run = |arguments: &[&str]| run_as(&lab, "alice", &alice, arguments);
    lab.write("ca.pem", authority.certificate.pem());
    lab.write("other.pem", Made::authority("ca", 9999).certificate.pem());

    assert_eq!(run(&["--ca-file", "ca.pem", "run", "--", "echo", "safe"]).ok(), "safe\n");
    let mut by_variable = lab.command(&["jobs", "--url", &alice.url, "--token", &alice.token]);
    Ran::of(by_variable.env("SSL_CERT_FILE", "ca.pem")).prints(&["echo safe"]);
    run(&["--ca-file", "other.pem", "jobs"]).refuses(3, &["no trusted authority", "--ca-file"]);
    run(&["jobs", "--url", &alice.url.replace("https", "http")]).refuses(2, &["only HTTPS"]);
}

#[test]
fn a_self_signed_certificate_is_trusted_only_if_named_in_date_and_for_that_host() {
    let lab = Lab::new();
    let mut home = serving_tls(&lab, &Made::authority("127.0.0.1", 9999));
    let jobs = |home: &Node, trusted: &str| {
        run_as(&lab, "alice", &Caller::user(home, "alice"), &["jobs", "--ca-file", trusted])
    };
    lab.write("other.pem", Made::authority("127.0.0.1", 9999).certificate.pem());
    jobs(&home, "own.pem").ok();
    jobs(&home, "other.pem").refuses(3, &["no trusted authority"]);

    for (host, until, cause) in [("127.0.0.1", 2001, "expired"), ("other", 9999, "not valid for")] {
        home.stop(Signal::TERM);
        Made::authority(host, until).install(&lab);
        home.start();
        jobs(&home, "own.pem").refuses(3, &["cannot be trusted", cause]);
    }
}
