//! What it costs to submit a million tasks, against submitting one.
//!
//! Each sweep goes to a new node with two cores, which starts on it at once.

use smartgrid_proto::Hash;

use crate::harness::{Lab, Node, eventually};
use crate::measure::{median, memory, seconds};

const ROUNDS: usize = 5;
const MILLION: &str = "for_each.a = { from = 1, to = 1000 }\nfor_each.b = { from = 1, to = 1000 }";

/// The milliseconds from the start of `submit` to its exit.
fn submit(home: &Node, arguments: &[&str]) -> f64 {
    seconds(|| home.submit(arguments)) * 1000.0
}

/// The milliseconds for one task and for the sweep, and the MB that the node has gained once
/// tasks run.
fn measure(lab: &Lab, name: &str, arguments: &[&str]) -> [f64; 3] {
    let mut home = lab.found(name, &["--cores", "2"]);
    home.run(&["run", "--", "/bin/true"]).ok();
    let one = submit(&home, &["--", "/bin/true"]);
    home.wait("last");
    let before = memory(home.daemon().id(), "VmRSS:").unwrap();
    let sweep = submit(&home, arguments);
    eventually("it runs", || home.json(&["status", "last"])["tasks"]["running"] == 2);
    assert_eq!(home.json(&["status", "last"])["planned"], 1_000_000);
    [one, sweep, memory(home.daemon().id(), "VmRSS:").unwrap() - before]
}

pub(crate) fn run() {
    let lab = Lab::new();
    lab.write("product.toml", format!("{MILLION}\ncommand = ['sleep', '9']"));
    lab.write("farm.toml", format!("[steps.a]\n{MILLION}\nfarm.command = ['sleep', '9']"));
    lab.write("lines.txt", String::from_iter((0..1_000_000).map(|line| format!("item-{line}\n"))));
    let hash = |line: u32| format!("{}\n", &Hash::of(&line.to_le_bytes()).to_string()[..16]);
    lab.write("random.txt", String::from_iter((0..1_000_000).map(hash)));
    for (name, arguments) in [
        ("array", &["--array", "1-1000000", "--", "sleep", "9"][..]),
        ("product", &["product.toml"]),
        ("farm", &["farm.toml"]),
        ("lines", &["--each-line", "lines.txt", "--", "sleep", "9"]),
        ("random", &["--each-line", "random.txt", "--", "sleep", "9"]),
    ] {
        let rounds =
            Vec::from_iter((0..ROUNDS).map(|it| measure(&lab, &format!("{name}{it}"), arguments)));
        let [one, sweep, added] = [0, 1, 2].map(|at| median(rounds.iter().map(|it| it[at])));
        println!(
            "{name}: {sweep:.1} ms, one task {one:.1} ms, ratio {:.1}; {added:.1} MB added",
            sweep / one
        );
    }
}
