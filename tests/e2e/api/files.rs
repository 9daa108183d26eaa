//! Uploads that resume, and the files in trees.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};
use smartgrid_proto::Blob;

use super::http::{Caller, serving};
use crate::damage::stored_files;
use crate::harness::{Lab, eventually};

fn missing(caller: &Caller, blob: Blob) -> Value {
    caller.post("/files/missing", json!({ "files": [blob] })).ok()["missing"].clone()
}

#[test]
fn an_upload_that_breaks_off_goes_on_from_there_for_its_own_user_only() {
    let lab = Lab::new();
    let home = serving(&lab, 1);
    let [alice, bob] = ["alice", "bob"].map(|name| Caller::user(&home, name));
    let bytes = Vec::from_iter((0..3_000_000_u32).map(|at| (at % 251) as u8));
    let (blob, size) = (Blob::of(&bytes), bytes.len());

    let mut cut = TcpStream::connect(alice.url.strip_prefix("http://").unwrap()).unwrap();
    let (route, token) = (format!("/api/v1/files?hash={}&size={size}", blob.hash), &alice.token);
    write!(cut, "POST {route} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n")
        .unwrap();
    write!(cut, "Content-Length: {size}\r\n\r\n").unwrap();
    cut.write_all(&bytes[..2_000_000]).unwrap();
    drop(cut);
    eventually("its start is kept", || {
        missing(&alice, blob)[0]["offset"].as_u64() > Some(1_000_000)
    });
    assert_eq!(missing(&bob, blob)[0]["offset"], 0);
    let rest = format!("/files?hash={}&size={size}&offset=1000000", blob.hash);
    bob.send("POST", &rest, &bytes[1_000_000..]).refuses(400, "no longer here");

    lab.write("large", &bytes);
    let counted = home.run(&["run", "--token", token, "--", "wc", "-c", "large"]).ok();
    assert_eq!((counted.trim(), missing(&alice, blob)), ("3000000 large", json!([])));
    assert_eq!(stored_files(&home).len(), 1, "no partial file is left");
    assert_eq!(missing(&bob, blob).as_array().unwrap().len(), 1);
}

#[test]
fn a_user_cannot_name_a_tree_that_another_has_uploaded() {
    let lab = Lab::new();
    let home = serving(&lab, 1);
    let [alice, bob] = ["alice", "bob"].map(|name| Caller::user(&home, name));
    lab.write("secret", "hers");
    home.run(&["run", "--token", &alice.token, "--project", ".", "--", "true"]).ok();

    let contents = stored_files(&home).into_iter().map(|path| std::fs::read(path).unwrap());
    let listing = contents.filter(|it| smartgrid_proto::codec::decode::<Vec<Blob>>(it).is_ok());
    let [listing] = &Vec::from_iter(listing)[..] else { panic!("there is not just one listing") };
    let project =
        alice.get("/jobs/last/description").ok()["steps"][0]["body"]["run"]["project"].clone();
    let action = json!({ "executable": "cat", "arguments": ["secret"], "project": project });
    let request = json!({ "job": { "steps": [{ "body": { "run": action } }] } });
    alice.post("/jobs", request.clone()).ok();
    bob.send("POST", "/files", listing).ok();
    bob.post("/jobs", request).refuses(400, "has not been uploaded in full");
}

#[test]
fn a_job_file_has_a_project_and_the_files_of_a_large_output_are_listed_and_read() {
    let lab = Lab::new();
    let home = serving(&lab, 1);
    let alice = Caller::user(&home, "alice");
    let file = |(path, text): (&str, &str)| {
        let blob = alice.send("POST", "/files", text.as_bytes()).ok();
        json!({ "path": path, "kind": { "file": { "blob": blob, "executable": false } } })
    };
    let files = [
        ("job.toml", "project = 'p'\ncommand = ['sh', 'go']\noutputs = ['out', 'z']"),
        ("p/go", "mkdir out; touch z; cd out; for n in $(seq 10500); do echo $n > $n; done"),
    ];
    let job =
        alice.post("/job-files", json!({ "path": "job.toml", "files": files.map(file) })).ok();
    home.wait(job["id"].as_str().unwrap());

    let (mut paths, mut from) = (Vec::new(), Some(String::new()));
    while let Some(query) = from {
        let page = alice.get(&format!("/jobs/last/files{query}")).ok();
        paths.extend(page["files"].as_array().unwrap().iter().map(|it| it["path"].clone()));
        from = page["next"].as_str().map(|next| format!("?from={next}"));
    }
    let mut expected = Vec::from_iter((1..=10_500).map(|number| format!("out/{number}")));
    expected.sort();
    assert_eq!(paths, [expected, vec!["z".into()]].concat());
    for number in [1, 5000, 9999] {
        assert_eq!(
            alice.get(&format!("/jobs/last/file?task=0&path=out/{number}")).text,
            format!("{number}\n")
        );
    }
    alice.get("/jobs/last/file?task=0&path=out/0").refuses(404, "no such file");
}
