//! Users' quotas, and what the operator sees and frees.

use serde_json::{Value, json};

use super::http::{Caller, job, serving};
use crate::damage::stored_files;
use crate::harness::{Lab, Node, eventually};

fn of(home: &Node, user: &str) -> Value {
    let users = home.json(&["storage"])["users"].as_array().unwrap().clone();
    users.into_iter().find(|it| it["user"] == user).unwrap_or_default()
}

#[test]
fn uploads_end_at_the_quota_until_the_operator_frees_them() {
    let lab = Lab::new();
    let home = serving(&lab, 1);
    home.configure("# user_quota = \"100G\"", "user_quota = \"100K\"");
    eventually("it applies", || home.log().contains("policy reloaded"));
    let [alice, bob] = ["alice", "bob"].map(|name| Caller::user(&home, name));
    let upload = |user: &Caller, byte: u8| user.send("POST", "/files", &[byte; 40_000]);
    let [used, _unused] = [1, 2].map(|byte| upload(&alice, byte).ok());
    upload(&alice, 3).refuses(413, "your quota of 100");
    let large = json!({ "files": [{ "hash": "0".repeat(64), "size": "1T" }] });
    bob.post("/files/missing", large).refuses(413, "your quota of 100");
    upload(&bob, 4).ok();

    let mut reader = job("reader", "cat data data");
    let file = json!({ "file": { "blob": used, "executable": false } });
    reader["steps"][0]["inputs"] = json!([{ "path": "data", "kind": file }]);
    alice.post("/jobs", json!({ "job": reader })).ok();
    home.wait("last");
    let hers = json!({ "user": "alice", "uploads": 80_000, "quota": 102_400, "results": 80_000 });
    assert_eq!(of(&home, "alice"), hers);
    home.run(&["storage"]).prints(&["alice", "bob", "QUOTA"]);
    alice.get("/storage").refuses(403, "operator");
    home.run(&["storage", "--free", "alic"]).refuses(2, &["no user alic"]);

    assert_eq!(home.json(&["storage", "--free", "alice"]), json!({ "jobs": 0, "bytes": 40_000 }));
    assert_eq!(home.run(&["logs", "last"]).ok().len(), 80_000);
    upload(&alice, 3).ok();
    let freed = home.json(&["storage", "--free", "alice", "--ended-jobs"]);
    assert_eq!(freed, json!({ "jobs": 1, "bytes": 160_000 }));
    assert_eq!((of(&home, "alice")["uploads"].clone(), stored_files(&home).len()), (json!(0), 1));

    home.run(&["token", "revoke", "bob"]).ok();
    assert_eq!((of(&home, "bob"), stored_files(&home).len()), (Value::Null, 0));
}
