//! Inputs and outputs, on their way from and to their URLs.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Client, alone, assert_logged, each, read, sh, site, started, url};
use crate::harness::{Lab, Node, eventually};

#[test]
fn directories_and_wildcards_are_delivered_file_by_file() {
    let lab = Lab::new();
    let (_node, ada) = alone(&lab);
    lab.write("in/tree/sub/a b.txt", "a");
    lab.write("in/tree/c.csv", "replaced");
    let id = ada.create(json!({
        "inputs": [{ "path": "/w/c.csv", "content": "c" }, { "path": "/w", "url": url(&lab, "in/tree") }],
        "outputs": [
            { "path": "/w", "url": url(&lab, "out/all/") },
            { "path": "/w/*/*.txt", "path_prefix": "/w/", "url": lab.path("work/out/some") },
        ],
        "executors": [sh("mkdir w/empty; ln -s /w/c.csv w/link")],
    }));
    let log = ada.ends(&id, "COMPLETE");
    let files = ["all/c.csv", "all/link", "all/sub/a b.txt", "some/sub/a b.txt"];
    assert_eq!(files.map(|name| read(&lab, &format!("out/{name}")).unwrap()), ["c", "c", "a", "a"]);
    assert!(lab.path("work/out/all/empty").is_dir());
    assert_eq!(
        each(&log["outputs"], "path"),
        json!(["/w/c.csv", "/w/link", "/w/sub/a b.txt", "/w/sub/a b.txt"])
    );
    assert_eq!(log["outputs"][2]["url"], url(&lab, "out/all/sub/a%20b.txt"));
    let task = ada.full(&id);
    assert_eq!([&task["inputs"][1]["type"], &task["outputs"][0]["type"]], ["DIRECTORY"; 2]);
}

#[test]
fn a_file_that_cannot_be_had_or_written_is_a_system_error_with_its_cause() {
    let lab = Lab::new();
    let (_node, ada) = alone(&lab);
    symlink(lab.path("work"), lab.path("work/out/door")).unwrap();
    let input = |name| json!({ "inputs": [{ "path": "/a", "url": url(&lab, name) }], "executors": [sh("true")] });
    let output = |name, script| json!({ "outputs": [{ "path": "/o/a", "url": url(&lab, name) }], "executors": [sh(script)] });
    for (task, says) in [
        (input("in/absent"), "No such file"),
        (input("out/door/docker"), "door is a symbolic link"),
        (output("out/door/a", "touch o/a"), "door is a symbolic link"),
    ] {
        assert_logged(&ada.ends(&ada.create(task), "SYSTEM_ERROR"), says);
    }
    assert_eq!(read(&lab, "a"), None);
}

#[test]
fn what_is_absent_or_cannot_travel_is_named_and_the_rest_is_delivered_once() {
    let lab = Lab::new();
    let (_node, ada) = alone(&lab);
    let output = |name: &str| json!({ "path": format!("/w/{name}"), "url": url(&lab, &format!("out/{name}")) });
    let input = json!({ "path": "/in", "content": "a" });
    let id = ada.create(json!({
        "tags": { "parent_workflow_id": null },
        "resources": { "backend_parameters": { "time": null } },
        "inputs": [input, input],
        "outputs": [output("optional"), output("d"), output("d")],
        "executors": [sh("mkdir w/d; cp in w/d/a; ln -s /bin/sh w/d/shell")],
    }));
    let log = ada.ends(&id, "COMPLETE");
    assert_eq!(each(&log["outputs"], "path"), json!(["/w/d/a"]));
    assert_logged(&log, "the output /w/optional was not made");
    assert_logged(&log, "w/d/shell is a symbolic link to something that is not among its files");
}

#[test]
fn a_user_can_neither_read_nor_replace_another_s_results() {
    let lab = Lab::new();
    let node = site(&lab, "home", "localhost/*", &[]);
    node.configure("\nshared = [", "\nwritable = [");
    let (node, ada) = started(node);
    let bob = Client::of(&node, "bob@lab.example");
    let write = |name| json!({ "outputs": [{ "path": "/o/a", "url": url(&lab, name) }], "executors": [sh("echo hers > o/a")] });
    let cat = |name| json!({ "inputs": [{ "path": "/a", "url": url(&lab, name) }], "executors": [sh("cat a")] });
    ada.ends(&ada.create(write("out/ada/a")), "COMPLETE");
    assert_eq!(ada.ends(&ada.create(cat("out/ada/a")), "COMPLETE")["logs"][0]["stdout"], "hers\n");
    for task in [cat("out/ada/a"), cat("out"), write("out/ada/a"), write("out/a")] {
        bob.post("/tasks", task).refuses(400, "work/out/bob@lab.example");
    }
    assert_eq!(bob.get("/service-info").ok()["storage"][0], url(&lab, "out/bob@lab.example"));
}

#[test]
fn the_node_s_own_files_are_closed_under_any_prefix() {
    let lab = Lab::new();
    let node = site(&lab, "home", "localhost/*", &[]);
    node.configure("] # tes", &format!(", {:?}]", lab.path("")));
    node.configure("# kill_grace = \"5s\"", &format!("scratch = {:?}", lab.path("tmp/scratch")));
    let (node, ada) = started(node);
    for path in [node.dir().join("token"), lab.path("tmp/scratch")] {
        let task = json!({ "inputs": [{ "path": "/a", "url": path }], "executors": [sh("true")] });
        ada.post("/tasks", task).refuses(400, "the node's own files");
    }
}

#[test]
fn outputs_are_written_across_restarts_and_with_nobody_asking() {
    const FILES: usize = 300;
    let lab = Lab::new();
    let (mut node, ada) = alone(&lab);
    let script = lab.gated(&format!("for n in $(seq {FILES}); do echo whole > out/$n; done"));
    let output = json!({ "path": "/out", "type": "DIRECTORY", "url": url(&lab, "out") });
    let id = ada.create(json!({ "outputs": [output], "executors": [sh(&script)] }));
    let names = || fs::read_dir(lab.path("work/out")).unwrap().count();
    eventually("it runs", || lab.board("started").len() == 1);
    node.stop(Signal::KILL);
    lab.open_gate();
    node.start();
    eventually("the first are written", || names() > 0);
    node.stop(Signal::KILL);
    node.start();
    eventually("all are written", || {
        (1..=FILES).all(|it| read(&lab, &format!("out/{it}")).is_some())
    });

    let log = Client::of(&node, "ada").ends(&id, "COMPLETE");
    assert!((1..=FILES).all(|it| read(&lab, &format!("out/{it}")).unwrap() == "whole\n"));
    assert_eq!([names(), log["outputs"].as_array().unwrap().len()], [FILES; 2]);
    assert_eq!(lab.board("started").len(), 1);
}

/// A web server, whose `/data/` a node may read.
struct Web(TcpListener);

impl Web {
    fn with_node(lab: &Lab) -> (Self, Node, Client) {
        let web = Self(TcpListener::bind("127.0.0.1:0").unwrap());
        web.0.set_nonblocking(true).unwrap();
        let node = site(lab, "home", "localhost/*", &[]);
        node.configure("] # tes", &format!(", {:?}]", web.url("")));
        let (node, client) = started(node);
        (web, node, client)
    }

    fn url(&self, name: &str) -> String {
        format!("http://{}/data/{name}", self.0.local_addr().unwrap())
    }

    fn task(&self, name: &str) -> Value {
        json!({ "inputs": [{ "path": "/a", "url": self.url(name) }], "executors": [sh("cat a")] })
    }

    /// Takes the next request, which must be for this path.
    fn asked(&self, path: &str) -> TcpStream {
        let mut accepted = None;
        eventually("a request comes", || {
            accepted = self.0.accept().ok();
            accepted.is_some()
        });
        let (client, _) = accepted.unwrap();
        let lines = BufReader::new(&client).lines().map(Result::unwrap);
        assert_eq!(
            Vec::from_iter(lines.take_while(|line| !line.is_empty()))[0],
            format!("GET {path} HTTP/1.1")
        );
        client
    }

    fn answer(&self, path: &str, head: &str, body: &str) {
        write!(self.asked(path), "HTTP/1.1 {head}\r\nConnection: close\r\n\r\n{body}").unwrap();
    }
}

#[test]
fn a_download_follows_redirects_only_within_the_prefixes() {
    let (web, _node, ada) = Web::with_node(&Lab::new());
    let id = ada.create(web.task("old"));
    web.answer("/data/old", "302 Found\r\nLocation: new", "");
    web.answer("/data/new", "200 OK", "fetched");
    assert_eq!(ada.ends(&id, "COMPLETE")["logs"][0]["stdout"], "fetched");
    for (head, says) in [
        ("302 Found\r\nLocation: /database", "/database is under no prefix"),
        ("404 Not Found", "404"),
        ("200 OK\r\nContent-Length: 80", "cannot fetch the input /a"),
    ] {
        let id = ada.create(web.task("a"));
        web.answer("/data/a", head, "");
        assert_logged(&ada.ends(&id, "SYSTEM_ERROR"), says);
    }
}

#[test]
fn a_task_whose_input_is_slow_has_its_id_at_once_and_outlives_a_restart() {
    let (web, mut node, ada) = Web::with_node(&Lab::new());
    let (dropped, _silence) = (ada.create(web.task("a")), web.asked("/data/a"));
    let (kept, _silence) = (ada.create(web.task("b")), web.asked("/data/b"));
    assert_logged(&ada.full(&kept)["logs"][0], "its inputs are being fetched");
    ada.cancel(&dropped).ok();
    node.stop(Signal::KILL);
    node.start();
    web.answer("/data/b", "200 OK", "fetched");

    let ada = Client::of(&node, "ada");
    let later = node.submit(&["--", "true"]);
    assert!(later != kept && later != dropped);
    assert_eq!(ada.ends(&kept, "COMPLETE")["logs"][0]["stdout"], "fetched");
    ada.ends(&dropped, "CANCELED");
    assert_eq!(ada.listed(""), [kept, dropped]);
}

#[test]
fn inputs_count_against_their_users_quota() {
    let lab = Lab::new();
    let home = site(&lab, "home", "localhost/*", &[]);
    home.configure("# user_quota = \"100G\"", "user_quota = \"100K\"");
    let (home, ada) = started(home);
    let reading = |name: &str| {
        lab.write(&format!("in/{name}"), name.repeat(60_000));
        let input = json!({ "url": url(&lab, &format!("in/{name}")), "path": "/in/data" });
        ada.create(json!({ "inputs": [input], "executors": [sh("true")] }))
    };
    ada.ends(&reading("a"), "COMPLETE");
    assert_eq!(home.json(&["storage"])["users"][0]["uploads"], 60_000);
    let log = ada.ends(&reading("b"), "SYSTEM_ERROR");
    assert!(log["system_logs"].to_string().contains("your quota of 100"), "{log}");
}
