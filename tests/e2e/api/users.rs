//! Tokens, and what a user can see and do.

use std::io::Read;

use rustix::process::Signal;
use serde_json::json;

use super::http::{Caller, job, serving, url_of};
use crate::harness::{Lab, eventually};

#[test]
fn a_user_sees_and_controls_only_their_own_jobs() {
    let lab = Lab::new();
    let home = serving(&lab, 0);
    let [alice, bob] = ["alice", "bob"].map(|name| Caller::user(&home, name));
    let operator = Caller::operator(&home);
    bob.get("/jobs/last").refuses(404, "by bob");
    let (hers, his) = (alice.submit("hers", "true"), bob.submit("his", "true"));
    home.submit(&["--name", "ours", "--", "true"]);

    assert_eq!(alice.get("/node").ok()["user"], "alice");
    assert_eq!(operator.get("/node").ok()["url"], operator.url);
    assert_eq!(alice.get("/jobs").each("name"), ["hers"]);
    assert!(alice.get("/jobs?user=bob").each("name").is_empty());
    assert_eq!(alice.get("/jobs/last").ok()["id"], hers);
    assert_eq!(operator.get("/jobs").each("user"), ["alice", "bob", "-"]);
    for route in ["", "/tasks", "/explanation", "/agreements", "/logs", "/outputs"] {
        alice.get(&format!("/jobs/{his}{route}")).refuses(404, "there is no job");
    }
    for route in ["cancel", "retry"] {
        alice.send("POST", &format!("/jobs/{his}/{route}"), b"").refuses(404, "there is no job");
    }
    for route in
        ["/tokens", "/invites", "/ants/1-1", "/drain", "/running", "/usage", "/store", "/findings"]
    {
        alice.get(route).refuses(403, "operator");
    }
    for route in [
        "/tokens",
        "/ants",
        "/drain",
        "/evictions",
        "/invites",
        "/revocations",
        "/revocations/draft",
    ] {
        alice.post(route, json!({})).refuses(403, "operator");
    }
    assert_eq!(bob.send("POST", &format!("/jobs/{his}/cancel"), b"").ok()["state"], "cancelled");
}

#[test]
fn a_users_job_names_only_their_own_files_jobs_and_idempotency_keys() {
    let lab = Lab::new();
    let home = serving(&lab, 1);
    let [alice, bob] = ["alice", "bob"].map(|name| Caller::user(&home, name));
    let blob = alice.send("POST", "/files", b"hers alone").ok();
    let mut reader = job("reader", "cat data");
    let file = json!({ "file": { "blob": blob, "executable": false } });
    reader["steps"][0]["inputs"] = json!([{ "path": "data", "kind": file }]);
    let request = json!({ "job": reader, "idempotency_key": "once" });

    let hers = alice.post("/jobs", request.clone()).ok()["id"].clone();
    assert_eq!(alice.post("/jobs", request.clone()).ok()["id"], hers);
    bob.post("/jobs", request.clone()).refuses(400, "has not been uploaded");
    bob.send("POST", "/files", b"hers alone").ok();
    assert_ne!(bob.post("/jobs", request).ok()["id"], hers);
    home.wait("last");
    assert_eq!(home.run(&["logs", "last"]).ok(), "hers alone");

    let mut follower = job("follower", "true");
    follower["after"] = json!([hers]);
    bob.post("/jobs", json!({ "job": follower })).refuses(400, "there is no job");
    alice.post("/jobs", json!({ "job": follower })).ok();
}

#[test]
fn a_revoked_token_ends_its_open_streams_and_stays_revoked_after_a_restart() {
    let lab = Lab::new();
    let mut home = serving(&lab, 1);
    let [alice, bob] = ["alice", "bob"].map(|name| Caller::user(&home, name));
    let job = alice.submit("long", &format!("echo begun; {}", lab.gated("true")));
    let mut logs = alice.stream(&format!("/jobs/{job}/logs?follow=true"), &[]);
    logs.read_exact(&mut [0]).unwrap();

    home.run(&["token", "revoke", "alice"]).says(0, &["of alice is revoked"]);
    assert!(logs.read_to_end(&mut Vec::new()).is_err());
    alice.get("/jobs").refuses(401, "revoked");
    home.run(&["token", "revoke", "alice"]).refuses(2, &["token list"]);

    home.stop(Signal::KILL);
    home.start();
    let [alice, bob] = [alice, bob].map(|it| Caller { url: url_of(&home), ..it });
    alice.get("/jobs").refuses(401, "revoked");
    bob.get("/jobs").ok();
    assert_eq!(Caller::user(&home, "alice").get("/jobs").each("id"), [job]);
    let store = Caller::operator(&home).get("/store").text;
    assert!(store.contains("bob") && !store.contains(&bob.token));
}

#[test]
fn a_restored_backup_brings_back_no_token() {
    let lab = Lab::new();
    let mut home = serving(&lab, 0);
    let alice = Caller::user(&home, "alice");
    home.run(&["backup", "node.tar"]).ok();
    home.run(&["token", "revoke", "alice"]).ok();
    home.stop(Signal::TERM);
    home.run(&["restore", "node.tar"]).ok();
    home.start();
    Caller { url: url_of(&home), ..alice }.get("/node").refuses(401, "revoked");
}

#[test]
fn a_token_expires() {
    let lab = Lab::new();
    let home = serving(&lab, 0);
    let token = home.run(&["token", "create", "alice", "--expires", "1ms"]).ok();
    let alice = Caller { url: url_of(&home), token: token.trim().into() };
    eventually("it has expired", || home.json(&["token", "list"])[0]["expired"] == true);
    alice.get("/node").refuses(401, "expired");
    home.run(&["token", "create", "two words"]).refuses(2, &["letters, digits"]);
}

#[test]
fn jobs_lists_the_newest_thousand_and_says_so_unless_told_otherwise() {
    let lab = Lab::new();
    let home = serving(&lab, 0);
    let operator = Caller::operator(&home);
    let ids = Vec::from_iter((0..1000).map(|_| operator.submit("early", "true")));
    assert_eq!(home.run(&["jobs"]).stderr, "");

    let last = operator.submit("late", "true");
    home.run(&["jobs"]).says(0, &["newest 1000", "--all"]);
    for (flags, first) in
        [(&[][..], &ids[1]), (&["--all"], &ids[0]), (&["--limit", "2"], &ids[999])]
    {
        let jobs = home.json(&[&["jobs"], flags].concat());
        let jobs = jobs.as_array().unwrap();
        assert_eq!([&jobs[0]["id"], &jobs[jobs.len() - 1]["id"]], [first, &last]);
    }
}

#[test]
fn the_list_of_jobs_is_filtered_and_paged() {
    let lab = Lab::new();
    let home = serving(&lab, 0);
    let (operator, alice) = (Caller::operator(&home), Caller::user(&home, "alice"));
    for (number, name) in ["Blast 1", "fold 2", "blast 3", "blast 4", "fold 5"].iter().enumerate() {
        [&operator, &alice][number % 2].submit(name, "true");
    }
    alice.send("POST", "/jobs/last/cancel", b"").ok();
    let names = |query: &str| operator.get(&format!("/jobs?{query}")).each("name");

    assert_eq!(names("name=BLAST"), ["Blast 1", "blast 3", "blast 4"]);
    assert_eq!(names("state=waiting,running&name=blast"), ["Blast 1", "blast 3"]);
    assert_eq!(names("state=cancelled,failed"), ["blast 4"]);
    assert_eq!(names("user=alice&state=waiting"), ["fold 2"]);
    operator.get("/jobs?state=done").refuses(400, "succeeded");
    let listed =
        home.run(&["jobs", "--state", "waiting,running", "--user", "alice", "--name", "d 2"]);
    let listed = listed.ok();
    assert!(listed.lines().count() == 2 && listed.ends_with("alice  fold 2\n"), "{listed}");

    let first = operator.get("/jobs?name=blast&limit=2");
    assert_eq!(first.each("name"), ["blast 3", "blast 4"]);
    let link = first.headers["link"].to_str().unwrap();
    let second = operator.get(&format!("/{}", &link[1..link.find('>').unwrap()]));
    assert_eq!((second.each("name"), second.headers.get("link")), (vec!["Blast 1".into()], None));
}
