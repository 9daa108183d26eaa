//! Makes the stored node: a real one, with something in every table.
//!
//! It holds no path of this machine and no address to dial, and nothing in it expires.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Bound::{Excluded, Unbounded};
use std::path::Path;

use rustix::process::Signal;
use serde_json::json;
use smartgrid_datastore::{Disk, FORMAT_VERSION, NodeDir, Room, SledDisk, TableId};

use super::stored::{self, Account, View};
use crate::api::http::Caller;
use crate::harness::{Lab, Node, eventually};

const FLOW: &str = r#"
    name = "flow"
    site_check = "true"
    [steps.list]
    script = "printf 'ant\nbee\n' > animals"
    outputs = ["animals"]
    [steps.greet]
    after = ["list"]
    for_each.animal = { lines = "list/animals" }
    command = ["echo", "hello", "{{animal}}"]
    stdout = "greeting"
    [steps.double]
    inputs = ["data"]
    for = 2
    do = { script = "cat data data > twice; mv twice data", outputs = ["data"] }
    [steps.mend]
    after = ["greet"]
    when = "failure"
    command = ["false"]
"#;

/// Its second step waits for a label that only the copy has.
const HALF_DONE: &str = r#"
    name = "waiting"
    [steps.early]
    script = "echo early > part"
    outputs = ["part"]
    [steps.late]
    after = ["early"]
    require = { age = "later" }
    inputs = ["data"]
    project = "project"
    command = ["cat", "early/part", "data", "empty"]
"#;

/// Without recording, this keeps the generator in working order for the next format.
#[test]
fn a_node_that_is_stored_today_opens_whole() {
    let lab = Lab::new();
    let directory = match smartgrid_golden::is_recording() {
        true => smartgrid_golden::path(&format!("format-{FORMAT_VERSION}")),
        false => lab.path("record"),
    };
    fs::create_dir(&directory).unwrap();
    record(&lab, &directory);
    stored::directory_opens_whole(&directory);
    stored::backup_opens_whole(&directory);
}

fn record(lab: &Lab, to: &Path) {
    let mut home = lab.found("alpha", &["--cores", "1", "--http", "127.0.0.1:0"]);
    let [mut beta, mut gamma, outcast] = [("beta", "1"), ("gamma", "0"), ("outcast", "0")]
        .map(|(name, cores)| home.admit(name, &["--cores", cores, "--listen", "none"]));
    home.until_it_sees(4);
    drop(outcast);
    home.run(&["revoke", "outcast"]).ok();
    lab.write("visit.rhai", "fn visit(state) { report(1); }");
    home.run(&["ant", "release", "visit.rhai"]).ok();

    let deleted = gamma.submit(&["--wait", "--site", "beta", "--", "true"]);
    let account = give_a_history(lab, &home);
    fs::write(to.join("account.json"), format!("{:#}\n", json!(account))).unwrap();
    home.stop(Signal::TERM);
    // A site that is away has yet to hear of a deletion.
    beta.stop(Signal::TERM);
    gamma.run(&["rm", &deleted]).ok();
    [&mut home, &mut beta, &mut gamma].into_iter().for_each(Node::power_off);
    home.configure(&home.address, "none");
    home.configure(&format!("{:?}", lab.path("board")), "");
    pack(&home, &to.join("node.tar"));
    let backup = to.join("backup.tar");
    home.run(&["backup", backup.to_str().unwrap()]).ok();

    // Some tables are filled only at a site or a keeper, or before or after a restored node's start.
    let (mut rows, mut restored) = (Rows::default(), lab.vacant("restored"));
    restored.run(&["restore", backup.to_str().unwrap()]).ok();
    [&home, &beta, &gamma, &restored].into_iter().for_each(|node| rows.sample(node));
    restored.start();
    restored.power_off();
    rows.sample(&restored);
    fs::write(to.join("rows.txt"), String::from_iter(rows.0.into_values())).unwrap();
}

fn give_a_history(lab: &Lab, home: &Node) -> Account {
    lab.write("data", "input\n");
    lab.write("project/empty", "");
    lab.write("project/packed", "small");
    lab.write("flow.toml", FLOW);
    lab.write("half-done.toml", HALF_DONE);
    let token = home.run(&["token", "create", "alice"]).ok().trim().to_owned();
    let shell = |name, options: &[&str], script| {
        home.submit(&[&["--name", name], options, &["--", "sh", "-c", script]].concat())
    };

    let first = shell("small logs", &["--site", "alpha"], "echo out; echo err >&2");
    let mut jobs = vec![
        shell("large logs", &["--site", "beta", "--after", &first], "seq 1000; seq 500 >&2"),
        first,
        shell("large row", &["--env", &format!("LONG={}", "x".repeat(9000))], "echo ${#LONG}"),
        shell("failed", &["--retries", "1", "--retry-delay", "1ms"], "echo why >&2; exit 3"),
        shell("sweep", &["--array", "1-7:2", "--output", "n"], "echo $SMARTGRID_TASK | tee n"),
        shell("replicated", &["--replicate", "--input", "data", "--output", "n"], "cp data n"),
        shell("of alice", &["--token", &token, "--input", "data"], "cat data"),
        shell("saved", &["--checkpoint", "state", "--time", "1s"], "echo 1 > state; sleep 600"),
        home.submit(&["flow.toml"]),
    ];
    jobs.push(shell("cancelled", &["--cores", "99", "--array", "1-3"], "true"));
    home.run(&["cancel", "last"]).ok();
    for job in &jobs {
        eventually("it has ended", || home.json(&["status", job])["ended"] == true);
    }
    let waiting = home.submit(&["half-done.toml"]);
    eventually("half is done", || home.json(&["status", &waiting])["tasks"]["succeeded"] == 1);

    let resumed = ["--resume", &jobs[4], "--after", &waiting, "--array", "1-7:2"];
    shell("resumed", &resumed, "true");
    shell("parked", &["--after", &waiting], "true");

    let mut views = Vec::from_iter(jobs.iter().map(|job| View::Files(job.clone())));
    for job in jobs.iter().chain([&waiting]) {
        views.extend([View::Status, View::Tasks, View::Logs].map(|view| view(job.clone())));
    }
    views.extend(tes_tasks(home).map(View::Tes));

    home.run(&["drain"]).ok();
    home.run(&["evict"]).ok();
    let running = shell("running", &[], "[ $SMARTGRID_SITE = alpha ] || sleep 600; echo again");
    eventually("it runs", || home.json(&["status", &running])["state"] == "running");
    views.extend([View::Jobs, View::Drain]);

    let seen = views.into_iter().map(|view| (view.at(lab, home), view));
    let seen = seen.map(|(answer, view)| (view, answer)).collect();
    Account {
        seen,
        token,
        invite: home.invite(&["--expires", "3650000d", "--group", "lab"]),
        waiting,
        running,
    }
}

/// One that waits, since no site runs containers, and one that was cancelled.
fn tes_tasks(home: &Node) -> [String; 2] {
    let alice = Caller::user(home, "alice");
    let task = json!({
        "name": "tes",
        "tags": { "project": "ants" },
        "inputs": [{ "path": "/in", "content": "text" }],
        "executors": [{ "image": "localhost/tiny", "command": ["cat", "/in"] }],
    });
    let create = || alice.post("//v1/tasks", task.clone()).ok()["id"].as_str().unwrap().to_owned();
    let tasks = [create(), create()];
    for id in &tasks {
        eventually("it has a job", || home.run(&["status", id]).code == Some(0));
    }
    alice.post(&format!("//v1/tasks/{}:cancel", tasks[1]), json!({})).ok();
    let state = || alice.get(&format!("//v1/tasks/{}", tasks[1])).ok()["state"].clone();
    eventually("it is cancelled", || state() == "CANCELED");
    tasks
}

/// Leaves out the reserve, which is 16 MiB of nothing, and what the node and its runner have noted
/// about this machine. Every file is dated long ago.
fn pack(node: &Node, to: &Path) {
    let dir = NodeDir::new(&node.dir()).unwrap();
    Room::of(&dir).give_up_reserve();
    fs::remove_file(dir.path().join("runner.lock")).unwrap();
    fs::remove_file(dir.runner_socket().unwrap()).ok();
    fs::remove_dir_all(dir.runner_links()).unwrap();
    fs::remove_dir_all(dir.place()).unwrap();
    let mut archive = tar::Builder::new(File::create(to).unwrap());
    archive.mode(tar::HeaderMode::Deterministic);
    archive.sparse(false);
    archive.append_dir_all(".", dir.path()).unwrap();
    archive.finish().unwrap();
}

/// Of each table, one row for each first byte, which is often a variant, and each rough length.
#[derive(Default)]
struct Rows(BTreeMap<(u8, Option<u8>, u32), String>);

impl Rows {
    fn sample(&mut self, node: &Node) {
        let disk = SledDisk::open(&NodeDir::new(&node.dir()).unwrap().store()).unwrap();
        let tables = (Unbounded, Excluded(vec![TableId::Packs as u8]));
        for (key, value) in disk.scan(tables, usize::MAX).unwrap() {
            let kind = (key[0], value.first().copied(), value.len().leading_zeros());
            self.0.entry(kind).or_insert_with(|| smartgrid_golden::row(&key, &value));
        }
    }
}
