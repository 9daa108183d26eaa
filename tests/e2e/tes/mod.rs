//! GA4GH TES. Unless they need root, these run on a stand-in for Docker, which starts an executor's
//! command in the task's directory: the container's `/out/a` is `out/a` to it.

mod engines;
mod grid;
mod podman;
mod requests;
mod running;
mod s3;
mod storage;

use std::fs;

use serde_json::{Value, json};

use crate::api::http::{Answer, Caller};
use crate::harness::{Lab, Node, eventually};

const STAND_IN: &str = r#"
case $1 in container) echo exited false; exit ;; run) ;; *) exit ;; esac
while word=$1 && shift; do
    case $word in
        *'"destination=/.smartgrid/work"') word=${word#*source=}; cd "${word%%\"*}" ;;
        localhost/*) exec "$@" ;;
    esac
done"#;

/// A node that is yet to be started. It runs these images, reads `in`, and writes `out` for all
/// users alike.
fn site(lab: &Lab, name: &str, images: &str, flags: &[&str]) -> Node {
    let node = lab.init(name, &[&["--http", "127.0.0.1:0", "--cores", "2"], flags].concat());
    let command =
        format!("['env', 'PATH=/usr/bin:/bin', 'sh', {:?}]", lab.write("docker", STAND_IN));
    let lines = format!("runtime = 'docker'\ncommand = {command}\nimages = [{images:?}]");
    node.configure("\n[containers]\n", &format!("\n[containers]\n{lines}\n"));
    allow_storage(lab, &node);
    node
}

fn allow_storage(lab: &Lab, node: &Node) {
    let [input, output] = ["in", "out"].map(|name| lab.path("work").join(name));
    [&input, &output].into_iter().try_for_each(fs::create_dir_all).unwrap();
    let lines = format!("readable = [{input:?}] # tes\nshared = [{output:?}]");
    node.configure("\n[tes]\n", &format!("\n[tes]\n{lines}\n"));
}

fn started(mut node: Node) -> (Node, Client) {
    node.start();
    let client = Client::of(&node, "ada");
    (node, client)
}

fn alone(lab: &Lab) -> (Node, Client) {
    started(site(lab, "home", "localhost/*", &[]))
}

fn url(lab: &Lab, name: &str) -> String {
    format!("file://{}/{name}", lab.path("work").display())
}

fn read(lab: &Lab, name: &str) -> Option<String> {
    fs::read_to_string(lab.path("work").join(name)).ok()
}

fn sh(script: &str) -> Value {
    json!({ "image": "localhost/tiny", "command": ["sh", "-c", script] })
}

struct Client(Caller);

impl Client {
    fn of(node: &Node, user: &str) -> Self {
        Self(Caller::user(node, user))
    }

    fn get(&self, path: &str) -> Answer {
        self.0.get(&format!("//ga4gh/tes/v1{path}"))
    }

    fn post(&self, path: &str, body: Value) -> Answer {
        self.0.post(&format!("//v1{path}"), body)
    }

    #[track_caller]
    fn create(&self, task: Value) -> String {
        self.post("/tasks", task).ok()["id"].as_str().unwrap().into()
    }

    fn cancel(&self, id: &str) -> Answer {
        self.post(&format!("/tasks/{id}:cancel"), json!({}))
    }

    #[track_caller]
    fn full(&self, id: &str) -> Value {
        self.get(&format!("/tasks/{id}?view=FULL")).ok()
    }

    #[track_caller]
    fn state(&self, id: &str) -> String {
        self.get(&format!("/tasks/{id}")).ok()["state"].as_str().unwrap().into()
    }

    /// Waits for a task to end in this state, and returns its log.
    #[track_caller]
    fn ends(&self, id: &str, state: &str) -> Value {
        let passing = ["QUEUED", "INITIALIZING", "RUNNING", "CANCELING"];
        eventually("the task has ended", || !passing.contains(&&*self.state(id)));
        let task = self.full(id);
        assert_eq!(task["state"], state, "{task:#}");
        task["logs"][0].clone()
    }

    /// The ids in a list.
    #[track_caller]
    fn listed(&self, query: &str) -> Vec<String> {
        serde_json::from_value(each(&self.get(&format!("/tasks?{query}")).ok()["tasks"], "id"))
            .unwrap()
    }
}

/// One field of each object in a list.
#[track_caller]
fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[track_caller]
fn assert_logged(log: &Value, words: &str) {
    assert!(log["system_logs"].to_string().contains(words), "{words:?} is not in {log:#}");
}
