//! Inputs and outputs in real MinIO.

use serde_json::{Value, json};

use super::grid::{KEYS, Minio};
use super::{Client, assert_logged, each, sh, site, started};
use crate::harness::{Lab, Node, Ran};
use crate::island::Island;

fn with_minio(island: &Island, secret: &str) -> (Minio, Node, Client) {
    island.enter();
    let node = site(&island.lab, "home", "localhost/*", &[]);
    node.configure("\n[tes]\n", "\n[tes]\nwritable = ['s3://lab/users']\n");
    node.configure("] # tes\n", ", 's3://lab'] # tes\n");
    node.configure("\n[tes.s3]\n", &Minio::settings(secret));
    let (node, ada) = started(node);
    (Minio::start(&island.lab), node, ada)
}

fn reading(url: &str) -> Value {
    json!({ "inputs": [{ "path": "/in", "url": url }], "executors": [sh("true")] })
}

#[test]
#[ignore = "needs root and MinIO"]
fn files_and_directories_come_from_s3_and_go_there() {
    let island = Island::new();
    let (minio, _node, ada) = with_minio(&island, KEYS[1]);
    for (key, content) in [("ref/a%20b%2B%C3%A9", "a"), ("ref/sub/c", "c"), ("reference", "r")] {
        minio.put(key, content);
    }
    let script = "cp -r ref one w; mkdir w/empty; seq 9000000 > w/large; env > w/env";
    let id = ada.create(json!({
        "inputs": [{ "path": "/ref", "url": "s3://lab/ref" }, { "path": "/one", "url": "s3://lab/reference" }],
        "outputs": [{ "path": "/w", "url": "s3://lab/users/ada/run/", "type": "DIRECTORY" }],
        "executors": [sh(script)],
    }));
    let log = ada.ends(&id, "COMPLETE");
    let written = |key: &str| minio.get(&format!("users/ada/run/{key}")).unwrap();
    assert_eq!(["ref/a%20b%2B%C3%A9", "ref/sub/c", "one"].map(written), ["a", "c", "r"]);
    assert!(written("large").lines().eq((1..=9_000_000).map(|it| it.to_string())));
    assert!(!written("env").contains(KEYS[1]));
    assert!(each(&log["outputs"], "url").to_string().contains("s3://lab/users/ada/run/ref/a b+é"));

    let again = json!({
        "inputs": [{ "path": "/w", "url": "s3://lab/users/ada/run", "type": "DIRECTORY" }],
        "executors": [sh("test -d w/empty && test -f w/ref/sub/c")],
    });
    ada.ends(&ada.create(again), "COMPLETE");
    assert_logged(&ada.ends(&ada.create(reading("s3://lab/absent")), "SYSTEM_ERROR"), "NoSuchKey");
}

#[test]
#[ignore = "needs root and MinIO"]
fn a_user_reaches_only_their_part_of_a_bucket() {
    let island = Island::new();
    let (minio, _node, ada) = with_minio(&island, KEYS[1]);
    minio.put("users/bob/secret", "b");
    for (url, says) in [
        ("s3://lab/users/bob/secret", "which is s3://lab/users/ada"),
        ("s3://lab/users/ada/../bob/secret", "`..`"),
        ("s3://lab//users/bob/secret", "`//`"),
        ("s3://other/a", "under no prefix"),
    ] {
        ada.post("/tasks", reading(url)).refuses(400, says);
    }
    assert_logged(
        &ada.ends(&ada.create(reading("s3://lab")), "SYSTEM_ERROR"),
        "other users' parts",
    );
    let outside =
        json!({ "outputs": [{ "path": "/a", "url": "s3://lab/a" }], "executors": [sh("true")] });
    ada.post("/tasks", outside).refuses(400, "under no prefix that this node may write");
    assert!(ada.get("/service-info").ok()["storage"].to_string().contains("s3://lab/users/ada"));
}

#[test]
#[ignore = "needs root and MinIO"]
fn a_wrong_key_is_named_and_not_shown() {
    let island = Island::new();
    let (_minio, _node, ada) = with_minio(&island, "a-wrong-one");
    let log = ada.ends(&ada.create(reading("s3://lab/a")), "SYSTEM_ERROR");
    assert_logged(&log, "SignatureDoesNotMatch");
    assert!(!log.to_string().contains("X-Amz") && !log.to_string().contains(KEYS[0]), "{log}");
}

#[test]
#[ignore = "needs root and MinIO"]
fn a_job_s_input_comes_from_s3_with_the_submitter_s_keys() {
    let island = Island::new();
    island.enter();
    let lab: &Lab = &island.lab;
    let (minio, [node], [key, secret]) = (Minio::start(lab), lab.community([1]), KEYS);
    minio.put("data/a.csv", "1,2\n");
    let run = |url: &str, variables: &[(&str, &str)]| {
        let mut command = node.command(&["run", "--input", url, "--", "cat", "a.csv"]);
        Ran::of(command.env("AWS_ENDPOINT_URL", Minio::endpoint()).envs(variables.iter().copied()))
    };
    let keys = [("AWS_ACCESS_KEY_ID", key), ("AWS_SECRET_ACCESS_KEY", secret)];
    assert_eq!(run("s3://lab/data/a.csv", &keys).ok(), "1,2\n");
    run("s3://lab/data/a.csv", &[]).refuses(2, &["s3://lab/data/a.csv", "AccessDenied"]);
    run("s3://lab/data", &keys).refuses(2, &["it is a directory"]);

    let profile =
        format!("[lab]\r\naws_access_key_id = {key}\r\naws_secret_access_key={secret}\r\n");
    lab.write("../home/.aws/credentials", profile);
    lab.write(
        "../home/.aws/config",
        "[profile lab]\nregion = us-east-1\ns3 =\n  max_queue_size = 9\n",
    );
    assert_eq!(run("s3://lab/data/a.csv", &[("AWS_PROFILE", "lab")]).ok(), "1,2\n");
}
