//! The OpenAPI document, and the errors that every route shares.

use serde_json::{Value, json};

use super::http::{Caller, job, serving};
use crate::harness::Lab;
use crate::python;

/// Each operation, with its method and its path as [`Caller`] takes them.
fn operations(document: &Value) -> Vec<(String, String, &Value)> {
    let paths = document["paths"].as_object().unwrap();
    let all = paths.iter().flat_map(|(path, item)| {
        let methods = item.as_object().unwrap().iter();
        methods.map(move |(method, it)| (method.to_uppercase(), format!("/{path}"), it))
    });
    all.collect()
}

#[test]
fn every_documented_route_is_served_and_guarded_as_it_says() {
    let lab = Lab::new();
    let home = serving(&lab, 0);
    let alice = Caller::user(&home, "alice");
    let stranger = Caller { token: "wrong".into(), ..alice.clone() };
    let document = alice.get("/openapi.json").ok();

    assert!(operations(&document).len() > 25);
    for (method, path, operation) in operations(&document) {
        let path = path.replace("{job}", "last").replace(['{', '}'], "");
        let status = |caller: &Caller| caller.open(&method, &path, &[], b"").status();
        assert_eq!(status(&stranger) == 401, operation["security"] != json!([]), "{path}");
        assert_eq!(status(&alice) == 403, operation["tags"][0] == "operator", "{path}");
        let wrong = alice.send("PATCH", &path, b"");
        wrong.refuses(405, "PATCH");
        assert!(wrong.headers["allow"].to_str().unwrap().contains(&method), "{path}");
    }
}

#[test]
fn a_malformed_request_gets_a_code_a_message_and_a_hint() {
    let lab = Lab::new();
    let home = serving(&lab, 0);
    let operator = Caller::operator(&home);

    operator.get("/nothing").refuses(404, "openapi.json");
    operator.get("/jobs/17").refuses(400, "not a job id");
    operator.get("/jobs?limt=1").refuses(400, "limit");
    operator.send("POST", "/jobs", b"{").refuses(400, "EOF");
    operator.post("/jobs", json!({ "job": { "stepz": [] } })).refuses(400, "stepz");
    operator.post("/jobs", json!({ "job": {} })).refuses(400, "no program");
    operator.send("POST", "/jobs", &vec![b' '; (128 << 20) + 1]).refuses(413, "too_large");
    let mut untyped = operator.open("POST", "/tokens", &[], br#"{"user": "alice"}"#);
    assert!(untyped.body_mut().read_to_string().unwrap().contains("Content-Type"));
    let unsigned = Caller { token: String::new(), ..operator }.get("/jobs");
    unsigned.refuses(401, "token create");
    assert_eq!(unsigned.headers["www-authenticate"], "Bearer");
}

/// Calls operations by their names in the document, and keeps what was said.
struct Recorder {
    caller: Caller,
    document: Value,
    exchanges: Vec<Value>,
}

impl Recorder {
    /// `subject` fills the path's parameter.
    fn call(&mut self, name: &str, subject: &str, request: Value) -> Value {
        let mut all = operations(&self.document).into_iter();
        let (method, path, _) = all.find(|it| it.2["operationId"] == name).unwrap();
        let path = path.replace("{job}", subject).replace("{id}", subject);
        let sent = self.caller.send(&method, &path, request.to_string().as_bytes());
        let answer: Value = serde_json::from_str(&sent.text).unwrap();
        self.exchanges.push(
            json!({ "operation": name, "request": request, "status": sent.status, "answer": answer }),
        );
        answer
    }
}

#[test]
#[ignore = "needs Python's openapi-spec-validator"]
fn the_document_is_valid_and_real_answers_match_it() {
    let lab = Lab::new();
    let home = serving(&lab, 1);
    let _other = home.admit("other", &["--cores", "0"]);
    home.until_it_sees(2);
    let caller = Caller::operator(&home);
    let document = caller.get("/openapi.json").ok();
    let mut api = Recorder { caller, document, exchanges: Vec::new() };

    let blob = api.call("uploadFile", "", json!("content"));
    let mut failing = job("failing", "cp data out; exit {{task}}");
    let file = json!({ "file": { "blob": blob, "executable": false } });
    failing["steps"][0]["inputs"] = json!([{ "path": "data", "kind": file }]);
    failing["steps"][0]["sweep"] = json!({ "array": "0-1" });
    failing["steps"][0]["body"]["run"]["outputs"] = json!(["out"]);
    let failing = api.call("submitJob", "", json!({ "job": failing }))["id"].clone();
    home.run(&["wait", "last"]).says(1, &["1 failed"]);
    home.submit(&["--cores", "99", "--", "true"]);
    for job in [failing.as_str().unwrap(), "last", "not-a-job"] {
        let document = api.document.clone();
        for (.., it) in operations(&document).into_iter().filter(|it| it.0 == "GET") {
            if it["responses"]["200"]["content"]["application/json"]["schema"] != Value::Null {
                api.call(it["operationId"].as_str().unwrap(), job, Value::Null);
            }
        }
        api.call("holdJob", job, Value::Null);
        api.call("updateJob", job, json!({ "priority": 1 }));
        api.call("releaseJob", job, Value::Null);
        api.call("cancelJob", job, Value::Null);
        api.call("confirmFetch", job, json!({ "outputs": true }));
        api.call("retryJob", job, json!({}));
    }
    api.call("forecastReuse", "", json!({ "job": job("again", "true"), "resume": failing }));
    home.run(&["wait", failing.as_str().unwrap()]).says(1, &["1 failed"]);
    api.call("deleteJob", failing.as_str().unwrap(), Value::Null);
    let blob =
        api.call("uploadFile", "", json!({ "executors": [{ "image": "a", "command": ["b"] }] }));
    api.call(
        "listMissingFiles",
        "",
        json!({ "files": [blob, smartgrid_proto::Blob::of(b"absent")] }),
    );
    let file = json!({ "path": "task", "kind": { "file": { "blob": blob, "executable": false } } });
    for operation in ["checkJobFile", "submitJobFile"] {
        api.call(operation, "", json!({ "path": "task", "files": [file] }));
    }
    api.call("createDownload", "", json!({ "route": "/jobs/last/outputs", "name": "a.tar" }));
    let token = api.call("createToken", "", json!({ "user": "alice", "expires": "1d" }));
    api.call("listTokens", "", Value::Null);
    api.call("freeStorage", "", json!({ "user": "alice", "ended_jobs": true }));
    api.call("handOver", "", json!({}));
    api.call("revokeToken", token["id"].as_str().unwrap(), Value::Null);
    let invite = api.call("createInvite", "", json!({ "uses": 1, "expires": "1h" }));
    api.call("listInvites", "", Value::Null);
    api.call("revokeInvite", invite["id"].as_str().unwrap(), Value::Null);
    let source = "fn visit(state) { report(1); } fn total(sum, report) { throw 1; }";
    let release = api.call("releaseAnts", "", json!({ "source": source, "lifetime": "1m" }));
    api.call("getRelease", release["id"].as_str().unwrap(), Value::Null);
    let task = json!({ "executors": [{ "image": "tiny", "command": ["true"] }] });
    let task = api.call("createTesTask", "", task)["id"].as_str().unwrap().to_owned();
    api.call("cancelTesTask", &task, Value::Null);
    api.call("getTesTask", &format!("{task}?view=FULL"), Value::Null);
    api.call("evict", "", json!({ "for": "1h" }));
    api.call("setDrain", "", json!({ "drained": true }));
    let draft = api.call("draftRevocation", "", json!({ "site": "other" }));
    api.call("revokeSite", "", json!({ "draft": draft }));

    let document = lab.write("openapi.json", api.document.to_string());
    let exchanges = lab.write("exchanges.json", json!(api.exchanges).to_string());
    python::check("check_openapi.py", &[&document, &exchanges]).ok();
}

#[test]
#[ignore = "needs Python's openapi-python-client"]
fn a_generated_client_has_every_operation_and_runs_a_job() {
    let lab = Lab::new();
    let home = serving(&lab, 1);
    let Caller { url, token } = Caller::operator(&home);
    let document = Caller::operator(&home).get("/openapi.json").ok();
    let document = lab.write("openapi.json", document.to_string());
    python::check("generated_client.py", &[&document, url.as_ref(), token.as_ref()]).ok();
}
