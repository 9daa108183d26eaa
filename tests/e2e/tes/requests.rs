//! What the routes take, show and refuse.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Client, alone, assert_logged, each, sh, url};
use crate::api::http::{Caller, serving};
use crate::harness::{Lab, Node, eventually};

fn named(name: &str, tags: Value) -> Value {
    json!({ "name": name, "tags": tags, "executors": [sh("true")] })
}

#[test]
fn each_view_has_the_fields_that_the_specification_gives_it() {
    let (_node, ada) = alone(&Lab::new());
    let id = ada.create(json!({
        "inputs": [{ "path": "/in", "content": "text" }],
        "resources": { "backend_parameters": { "Time": "1h", "VmSize": "L" } },
        "executors": [sh("cat in; echo oops >&2")],
    }));
    let log = ada.ends(&id, "COMPLETE");
    assert_eq!(ada.get(&format!("/tasks/{id}")).ok(), json!({ "id": id, "state": "COMPLETE" }));
    assert_eq!(
        (&log["logs"][0]["stdout"], &log["logs"][0]["stderr"]),
        (&json!("text"), &json!("oops\n"))
    );
    assert_logged(&log, "`VmSize` is not supported");

    let mut full = ada.full(&id);
    assert_eq!(full["resources"]["backend_parameters"], json!({ "Time": "1h" }));
    assert_eq!(full["inputs"], json!([{ "path": "/in", "type": "FILE", "content": "text" }]));
    for time in
        ["/creation_time", "/logs/0/start_time", "/logs/0/end_time", "/logs/0/logs/0/end_time"]
    {
        assert!(full.pointer(time).unwrap().as_str().unwrap().ends_with('Z'), "{time}");
    }
    assert_eq!(ada.get("/tasks?view=FULL").ok(), json!({ "tasks": [full] }));
    for (object, field) in [
        ("/inputs/0", "content"),
        ("/logs/0", "system_logs"),
        ("/logs/0/logs/0", "stdout"),
        ("/logs/0/logs/0", "stderr"),
    ] {
        full.pointer_mut(object).unwrap().as_object_mut().unwrap().remove(field);
    }
    assert_eq!(ada.get(&format!("/tasks/{id}?view=BASIC")).ok(), full);
}

#[test]
fn a_list_is_filtered_and_paged_with_the_newest_first() {
    let node = serving(&Lab::new(), 0);
    let ada = Client::of(&node, "ada");
    let [a, b, c] = [
        ("align 1", json!({ "run": "7", "lab": "x" })),
        ("align 2", json!({ "run": "8" })),
        ("call", json!({})),
    ]
    .map(|(name, tags)| ada.create(named(name, tags)));
    assert_eq!(ada.cancel(&b).ok(), json!({}));
    ada.ends(&b, "CANCELED");
    for (query, expected) in [
        ("name_prefix=&page_token=", vec![&c, &b, &a]),
        ("name_prefix=align+", vec![&b, &a]),
        ("state=QUEUED", vec![&c, &a]),
        ("state=PAUSED", vec![]),
        ("tag_key=run", vec![&b, &a]),
        ("tag_key=run&tag_value=8", vec![&b]),
        ("tag_key=lab&tag_value=&tag_key=run&tag_value=7", vec![&a]),
        ("tag_key=lab&tag_key=other", vec![]),
    ] {
        assert_eq!(Vec::from_iter(&ada.listed(query)), expected, "{query}");
    }

    let mut all = vec![a, b, c];
    all.extend((0..297).map(|_| ada.create(named("more", json!({})))));
    all.reverse();
    let first = ada.get("/tasks").ok();
    assert_eq!(each(&first["tasks"], "id"), json!(all[..256]));
    let token = first["next_page_token"].as_str().unwrap();
    let last = ada.get(&format!("/tasks?page_size=44&page_token={token}")).ok();
    assert_eq!(
        (each(&last["tasks"], "id"), last.get("next_page_token")),
        (json!(all[256..]), None)
    );
    assert_eq!(ada.listed("name_prefix=align&page_size=1"), all[298..299]);
}

#[test]
fn a_user_has_only_their_own_tasks_and_the_operator_all() {
    let node = serving(&Lab::new(), 0);
    let (ada, bob, operator) =
        (Client::of(&node, "ada"), Client::of(&node, "bob"), Client(Caller::operator(&node)));
    let id = ada.create(named("mine", json!({})));
    bob.get(&format!("/tasks/{id}")).refuses(404, "there is no task");
    bob.cancel(&id).refuses(404, "there is no task");
    assert_eq!([&ada, &bob, &operator].map(|it| it.listed("").len()), [1, 0, 1]);
    assert_eq!(operator.state(&id), "QUEUED");
    eventually("it is one of her jobs", || ada.0.get("/jobs").each("id") == [id.clone()]);
    assert_eq!(bob.0.get("/jobs").each("id").len(), 0);

    let status = |password: &str, path: &str| {
        let basic = data_encoding::BASE64.encode(format!("anyone:{password}").as_bytes());
        let agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .build()
            .new_agent();
        let request = agent
            .get(format!("{}{path}", ada.0.url))
            .header("authorization", format!("Basic {basic}"));
        request.call().unwrap().status().as_u16()
    };
    let task = format!("/v1/tasks/{id}");
    assert_eq!(
        [status(&ada.0.token, &task), status(&bob.0.token, &task), status("guess", &task)],
        [200, 404, 401]
    );
    assert_eq!(status(&ada.0.token, "/api/v1/jobs"), 401);
}

#[test]
fn bad_input_gets_a_400_and_makes_no_task() {
    let lab = Lab::new();
    let (_node, ada) = alone(&lab);
    let input =
        |url: &str| json!({ "inputs": [{ "path": "/in", "url": url }], "executors": [sh("true")] });
    let output = |url: &str| json!({ "outputs": [{ "path": "/o/a", "url": url }], "executors": [sh("true")] });
    for (task, says) in [
        (json!({}), "executors"),
        (json!("text"), "expected a task"),
        (json!({ "executor": [] }), "did you mean `executors`?"),
        (named(&"x".repeat(20_000), json!({})), "name and tags"),
        (input(&url(&lab, "docker")), "inputs[0].url"),
        (input(&url(&lab, "in/../docker")), "without `..`"),
        (input("gs://bucket/key"), "only paths"),
        (output(&url(&lab, "in/a")), "no prefix that this node may write"),
    ] {
        ada.post("/tasks", task).refuses(400, says);
    }
    ada.0.send("POST", "//v1/tasks", b"{").refuses(400, "EOF");
    ada.0.send("POST", "//v1/tasks", &vec![b' '; (4 << 20) + 1]).refuses(400, "at most 4 MiB");
    for query in
        ["view=full", "state=DONE", "page_size=2048", "page_token=x", "tag_value=x", "name=x"]
    {
        ada.get(&format!("/tasks?{query}")).refuses(400, query.split('=').next().unwrap());
    }
    ada.get("/tasks/unknown").refuses(404, "there is no task");
    assert_eq!(ada.listed("").len(), 0);
}

#[test]
fn a_node_reaches_no_url_until_its_operator_allows_it() {
    let lab = Lab::new();
    let node = serving(&lab, 0);
    let (ada, path) = (Client::of(&node, "ada"), lab.write("a", ""));
    let info = ada.get("/service-info").ok();
    assert_eq!((&info["type"]["artifact"], &info["storage"]), (&json!("tes"), &json!([])));
    let task = json!({ "inputs": [{ "path": "/in", "url": path }], "executors": [sh("true")] });
    ada.post("/tasks", task).refuses(400, "under [tes]");
}

#[test]
fn a_task_goes_when_its_job_is_pruned() {
    let (mut node, ada) = alone(&Lab::new());
    let is_stored =
        |node: &Node| Caller::operator(node).get("/store").text.contains("a telling tag");
    let id = ada.create(named("old", json!({ "note": "a telling tag" })));
    ada.ends(&id, "COMPLETE");
    assert!(is_stored(&node));
    node.configure("# retention = \"30d\"", "retention = \"1ms\"");
    eventually("it is gone", || ada.get(&format!("/tasks/{id}")).status == 404);
    assert_eq!(ada.listed("").len(), 0);
    node.stop(Signal::TERM);
    node.start();
    eventually("its records are gone", || !is_stored(&node));
}
