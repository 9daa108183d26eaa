//! Scripted ants among real nodes.

use serde_json::{Value, json};

use crate::files::in_repository;
use crate::harness::{Lab, Node, eventually};

fn example(name: &str) -> String {
    in_repository(&format!("examples/ants/{name}.rhai")).to_str().unwrap().to_owned()
}

/// What a release has come to, whatever the command's exit status.
fn release(home: &Node, arguments: &[&str]) -> Value {
    let ran = home.run(&[&["ant", "release", "--json"], arguments].concat());
    serde_json::from_slice(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr))
}

/// Ants follow the overlay's links, and a site is known a little sooner than it is linked.
fn until_linked(nodes: &[Node]) {
    eventually("the overlay links them all", || {
        let mut reached = vec![&nodes[0]];
        for at in 0..nodes.len() {
            let Some(sites) = reached.get(at).map(|node| node.json(&["sites"])) else {
                return false;
            };
            let linked = sites.as_array().unwrap().iter().filter(|site| site["neighbour"] == true);
            for site in linked {
                let is_new = reached.iter().all(|node| site["name"] != node.name);
                reached.extend(nodes.iter().find(|node| is_new && site["name"] == node.name));
            }
        }
        true
    });
}

#[test]
fn a_census_of_ten_nodes_two_of_which_only_dial_out_reports_the_true_totals() {
    let lab = Lab::new();
    let mut nodes = Vec::from(lab.community([0, 1, 2, 3, 0, 5, 6, 7]));
    for name in ["out1", "out2"] {
        let flags = ["--listen", "none", "--cores", "4", "--label", "blender=4.2"];
        nodes.push(nodes[0].admit(name, &flags));
    }
    nodes.iter().for_each(|node| node.until_it_sees(10));
    until_linked(&nodes);
    let job = nodes[0].submit(&["--site", "n7", "--cores", "3", "--", "sh", "-c", &lab.gated("")]);
    eventually("the job's cores are advertised as taken", || {
        let sites = nodes[0].json(&["sites"]);
        sites.as_array().unwrap().iter().any(|it| it["name"] == "n7" && it["free_cores"] == 4)
    });

    let total = nodes[0].json(&["ant", "release", &example("census")])["total"].clone();
    assert_eq!([&total["sites"], &total["cores"], &total["free_cores"]], [10, 32, 29]);
    let search = ["ant", "release", &example("find-software"), "name=blender"];
    nodes[0].run(&search).prints(&["out1  found=[\"blender\"]", "out2", "total: sites=2"]);
    lab.open_gate();
    nodes[0].wait(&job);
}

#[test]
fn an_endless_loop_a_clone_bomb_and_a_memory_hog_are_stopped_while_jobs_go_on() {
    let lab = Lab::new();
    let [home, _, _] = &lab.community([1, 1, 1]);
    eventually("it is linked to both", || {
        home.json(&["sites"]).to_string().matches("\"neighbour\":true").count() == 2
    });
    let job = home.submit(&["--array", "1-30", "--", "sh", "-c", &lab.gated("")]);
    let spread = "for site in neighbours() { clone(site, #{ away: true }); }";
    let abroad = |body: &str| format!("if state.is_empty() {{ {spread} }} else {{ {body} }}");
    for (body, reason) in [
        (abroad("loop {}"), "more than 20000 operations"),
        (abroad("let a = [1]; loop { a += a; }"), "more than 256 KiB of memory"),
        (format!("{spread} {spread}"), "has had its share of the site"),
    ] {
        lab.write("bad.rhai", format!("fn visit(state) {{ {body} }}"));
        home.run(&["ant", "release", "bad.rhai"]).says(1, &[reason]);
    }
    home.run(&["ant", "release", "bad.rhai", "--hops", "50"])
        .says(1, &["in 50 hops", "used up its hops"]);

    // This one goes on for as long as the nests let it, and the job's tasks run meanwhile.
    lab.write("bad.rhai", format!("fn visit(state) {{ {spread} for i in 0..9000 {{ i; }} }}"));
    std::thread::scope(|scope| {
        scope.spawn(|| home.run(&["ant", "release", "bad.rhai"]).says(1, &["has had its share"]));
        lab.open_gate();
        home.wait(&job);
    });
    assert_eq!(lab.board("started").len(), 30);
}

#[test]
fn a_member_s_ants_run_only_where_its_key_is_trusted() {
    let lab = Lab::new();
    let nodes @ [founder, member] = &lab.community([0, 0]);
    until_linked(nodes);
    let census = example("census");
    member
        .run(&["ant", "release", &census])
        .says(1, &["refused at n0", "does not trust the signer"]);

    let sites = member.json(&["sites"]);
    let id = &sites.as_array().unwrap().iter().find(|it| it["name"] == "n1").unwrap()["id"];
    founder.configure("# trust = []", &format!("trust = [{id}]"));
    eventually("it is trusted", || release(member, &[&census])["total"]["sites"] == 2);

    founder.configure("[ants]\n", "[ants]\nenabled = false\n");
    eventually("ants are off", || release(member, &[&census])["total"]["sites"] == 1);
    founder.run(&["ant", "release", &census]).says(1, &["runs no scripted ants"]);
}

#[test]
fn a_mistake_is_reported_with_its_line_before_any_node_is_asked() {
    let lab = Lab::new();
    lab.write("bad.rhai", "fn visit(state) {\n    let x = ;\n}\n");
    for verb in ["check", "release"] {
        lab.run(&["ant", verb, "bad.rhai"]).refuses(2, &["bad.rhai:2: ", "2 | let x = ;"]);
    }
    lab.run(&["ant", "check", &example("messor"), "steps=5"]).prints(&["ants=4 rest=10 steps=5"]);
    lab.run(&["ant", "release", &example("messor"), "steps=x"]).refuses(2, &["a whole number"]);
    lab.run(&["ant", "release", &example("census"), "--lifetime", "1h"])
        .refuses(2, &["at most 10m"]);
}

#[test]
fn a_report_stays_text_on_a_terminal() {
    let lab = Lab::new();
    let home = lab.found("home", &["--cores", "0"]);
    lab.write("ant.rhai", r#"fn visit(state) { report("a\x1b[2J\nb"); }"#);
    assert_eq!(home.run(&["ant", "release", "ant.rhai"]).ok(), "home  a\u{fffd}[2J b\n");
    let reports = release(&home, &["ant.rhai"])["reports"].clone();
    assert_eq!(reports, json!([{ "site": "home", "value": "a\x1b[2J\nb" }]));
}
