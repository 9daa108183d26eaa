//! The files that grid users have, and the formats that other grids read.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::thread;

use serde_json::Value;

use crate::files::in_repository;
use crate::harness::{Lab, Node, Ran};

/// Founds a community whose other sites have one core and these settings.
fn community<const N: usize>(lab: &Lab, settings: [(&str, &str); N]) -> (Node, Vec<Node>) {
    let home = lab.found("home", &["--cores", "0"]);
    let join = |(name, (old, new)): (usize, (&str, &str))| {
        let flags = ["--join", &home.invite(&[]), "--cores", &(name + 1).to_string()];
        let mut site = lab.init(&format!("n{}", name + 1), &flags);
        site.configure(old, &format!("{old}\n{new}"));
        site.start();
        site
    };
    let sites = settings.into_iter().enumerate().map(join).collect();
    home.until_it_sees(N + 1);
    (home, sites)
}

fn jsdl(application: &str, rest: &str) -> String {
    format!(
        r#"<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
            xmlns:p="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix">
          <JobDescription><Application>{application}</Application>{rest}</JobDescription>
        </JobDefinition>"#
    )
}

fn cat_from(uri: &str) -> String {
    jsdl(
        "<p:POSIXApplication><p:Executable>/bin/cat</p:Executable>\
         <p:Argument>data</p:Argument></p:POSIXApplication>",
        &format!(
            "<DataStaging><FileName>data</FileName><CreationFlag>overwrite</CreationFlag>\
             <Source><URI>{uri}</URI></Source></DataStaging>"
        ),
    )
}

#[test]
#[ignore = "needs the files in ../shared/samples"]
fn the_samples_that_are_safe_run_at_another_site() {
    let samples = in_repository("../shared/samples");
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 4]);
    let submit = |(file, tasks): (&str, usize)| {
        (home.submit(&[samples.join(file).to_str().unwrap()]), tasks)
    };
    let jobs = [
        ("jsdl/gridsam-sleep.jsdl", 1),
        ("jsdl/arc-true.xml", 1),
        ("jsdl/unicore-sweep-values.xml", 3),
        ("jdl/glite-true.jdl", 1),
        ("jdl/glite-dag.jdl", 3),
    ];
    for (job, tasks) in jobs.map(submit) {
        home.wait(&job);
        assert_eq!(home.sites_of(&job), vec!["n1"; tasks]);
    }
}

#[test]
fn the_submitting_command_fetches_an_input_by_http_and_names_what_it_cannot_fetch() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = thread::spawn(move || {
        let answers = [
            "302 Found\r\nLocation: /moved\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
            "200 OK\r\nContent-Length: 8\r\nConnection: close\r\n\r\nfetched\n",
            "404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
            "200 OK\r\nContent-Length: 80\r\nConnection: close\r\n\r\ncut short",
        ];
        for answer in answers {
            let (mut client, _) = listener.accept().unwrap();
            let head = BufReader::new(&client).lines().map(Result::unwrap);
            head.take_while(|line| !line.is_empty()).for_each(drop);
            write!(client, "HTTP/1.1 {answer}").unwrap();
        }
    });
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 1]);
    lab.write("web.jsdl", cat_from(&format!("http://{address}/data?token=secret")));
    assert_eq!(lab.run(&["check", "web.jsdl"]).stderr, "", "and it fetches nothing");
    assert_eq!(home.run(&["logs", &home.submit(&["web.jsdl"]), "--follow"]).ok(), "fetched\n");
    let missing = home.run(&["submit", "web.jsdl"]);
    missing.refuses(2, &["cannot fetch", "/data", "404"]);
    assert!(!missing.stderr.contains("secret"));
    home.run(&["submit", "web.jsdl"]).refuses(2, &["cannot fetch"]);
    server.join().unwrap();

    lab.write("grid.jsdl", cat_from("gsiftp://127.0.0.1/data"));
    lab.run(&["check", "grid.jsdl"]).says(0, &["warning", "gsiftp"]);
    home.run(&["submit", "grid.jsdl"]).refuses(2, &["gsiftp"]);
    assert_eq!(home.json(&["jobs"]).as_array().unwrap().len(), 1);
}

#[test]
fn an_application_runs_where_it_is_declared_by_the_command_of_that_site() {
    let lab = Lab::new();
    let declared = r#""Greeter/2" = ["/bin/echo", "version two greets"]"#;
    let (home, _sites) = community(&lab, [("[apps]", declared), ("[apps]", "")]);
    let application = |name: &str| {
        let arguments = "<p:POSIXApplication><p:Argument>you</p:Argument></p:POSIXApplication>";
        lab.write(
            "app.jsdl",
            jsdl(&format!("<ApplicationName>{name}</ApplicationName>{arguments}"), ""),
        );
    };
    application("greeter");
    let job = home.submit(&["app.jsdl", "--wait"]);
    assert_eq!(home.run(&["logs", &job]).ok(), "version two greets you\n");
    assert_eq!(home.sites_of(&job), ["n1"]);

    application("blast");
    home.run(&["submit", "app.jsdl"]).says(0, &["blast"]);
    home.run(&["explain", "last"]).prints(&["n1", "n2", "blast"]);
}

#[test]
fn requirements_choose_the_sites_and_a_rank_orders_them() {
    let lab = Lab::new();
    let (home, _sites) = community(&lab, [("[labels]", ""); 3]);
    let site_for = |rest: &str| {
        lab.write("job.jdl", format!("[ Executable = \"/bin/true\"; {rest} ]"));
        home.sites_of(&home.submit(&["job.jdl", "--wait"])).concat()
    };
    assert_eq!(site_for("Rank = other.GlueCEInfoTotalCPUs;"), "n3");
    assert_eq!(site_for("Rank = -other.GlueCEInfoTotalCPUs;"), "n1");
    let undefined_or = "Requirements = other.NoSuchThing > 1 || other.GlueCEInfoTotalCPUs";
    assert_eq!(site_for(&format!("{undefined_or} == 2;")), "n2");
    assert_eq!(site_for(&format!("{undefined_or} > 1; Rank = -other.GlueCEInfoTotalCPUs;")), "n2");

    home.submit(&["--requirements", "!(other.NoSuchThing > 1)", "--", "true"]);
    home.run(&["explain", "last"]).prints(&["n3", "NoSuchThing"]);
}

#[test]
fn each_task_of_a_sweep_gets_a_copy_of_a_file_with_its_own_values() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 2]);
    lab.write("model.in", "heat = @T@ {{T}} @T@\n");
    lab.write(
        "job.toml",
        r#"command = ["cat", "model.in"]
           inputs = "model.in"
           for_each.T = [280, 300]
           replace = { file = "model.in", token = "@T@", value = "{{T}}" }"#,
    );
    let job = home.submit(&["job.toml", "--wait"]);
    assert_eq!(home.run(&["logs", &job]).ok(), "heat = 280 {{T}} 280\nheat = 300 {{T}} 300\n");
}

#[test]
fn a_converted_file_has_the_same_plan() {
    let lab = Lab::new();
    let examples = in_repository("examples").join(".");
    Ran::of(Command::new("cp").arg("-R").arg(examples).arg(lab.path("work"))).ok();
    for example in ["hello.jsdl", "sweep.jsdl", "dag.jdl", "loop.xpdl", "merge-sort.toml"] {
        lab.write("converted.toml", lab.run(&["convert", example]).ok());
        let plan = |file: &str| {
            let checked = lab.run(&["check", file, "--json"]).ok();
            let mut checked: Value = serde_json::from_str(&checked).unwrap();
            (checked["format"], checked["warnings"]) = (Value::Null, Value::Null);
            checked
        };
        assert_eq!(plan("converted.toml"), plan(example), "{example}");
    }
}

#[test]
fn adverts_are_shown_as_glue_and_agreements_as_ws_agreement() {
    let lab = Lab::new();
    let [home, _site, third] = &lab.community([0, 3, 0]);
    let glue = home.json(&["sites", "--glue"]);
    let managers = glue["ComputingManager"].as_array().unwrap();
    assert!(managers.iter().any(|manager| manager["TotalSlots"] == 3), "{glue:#}");

    let job = home.submit(&["--cores", "2", "--time", "1m", "--wait", "--", "echo", "a<b&c"]);
    let agreements = third.json(&["agreements", &job]);
    let [agreement] = &agreements.as_array().unwrap()[..] else { panic!("{agreements:#}") };
    assert_eq!(agreement["site"], "n1");
    let document = home.run(&["agreements", &job]).ok();
    assert_eq!(agreement["document"], document);
    for part in ["wsag:Agreement", "JobDefinition", "a&lt;b&amp;c"] {
        assert!(document.contains(part), "{part} in {document}");
    }
}

/// Runs an example at the home of two other sites, both of which must take part.
fn spread(example: &str, tasks: usize, check: impl Fn(String, &dyn Fn(&str) -> String)) {
    let lab = Lab::new();
    let file = in_repository("examples").join(example);
    let file = file.to_str().unwrap();
    assert_eq!(lab.run(&["check", file]).stderr, "");
    let [home, _sites @ ..] = &lab.community([0, 1, 1]);
    let job = home.submit(&[file, "--wait"]);
    let sites = home.sites_of(&job);
    assert_eq!(sites.len(), tasks);
    assert_eq!(BTreeSet::from_iter(sites), ["n1".into(), "n2".into()].into());
    home.run(&["fetch", &job, "--to", "out"]).ok();
    let fetched = |path: &str| fs::read_to_string(lab.path("work/out").join(path)).unwrap();
    check(home.run(&["logs", &job]).ok(), &fetched);
}

fn primes_up_to(limit: u64) -> Vec<u64> {
    (2..=limit).filter(|&n| (2..=n.isqrt()).all(|divisor| n % divisor != 0)).collect()
}

#[test]
fn the_jsdl_sweep_adds_up_its_powers() {
    spread("sweep.jsdl", 6, |_, fetched| {
        let points = (1..=3).flat_map(|power| [(power, 10_u64), (power, 100)]);
        for (task, (power, n)) in points.enumerate() {
            let sum: u64 = (1..=n).map(|k| k.pow(power)).sum();
            assert_eq!(fetched(&format!("{task}/sum.txt")), format!("{power} {n} {sum}\n"));
        }
    });
}

#[test]
fn the_jdl_dag_adds_up_the_primes() {
    let primes = primes_up_to(10_000);
    let total = format!("{} primes, whose sum is {}\n", primes.len(), primes.iter().sum::<u64>());
    spread("dag.jdl", 4, |log, fetched| {
        assert!(log.ends_with(&total), "{log}");
        assert_eq!(fetched("total/total.txt"), total);
    });
}

#[test]
fn the_xpdl_loop_counts_the_primes() {
    let report = format!("{} primes up to 8000\n", primes_up_to(8000).len());
    spread("loop.xpdl", 19, |_, fetched| {
        assert_eq!(fetched("primes/workflow/files/report.txt"), report);
    });
}
