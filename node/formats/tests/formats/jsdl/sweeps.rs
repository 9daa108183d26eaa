use smartgrid_formats::Draft;
use smartgrid_proto::{Action, Axis, Plan, Point, Step};

use super::{TRUE, held_back, job, staging, tag, with_program, with_resources};
use crate::{accepted, action, inputs, read_job, refused, warned};

const EXAMPLE: &str = include_str!("../../../../../examples/sweep.jsdl");

/// Every task's action, step by step.
pub(super) fn tasks(draft: &Draft) -> Vec<Action> {
    let of_step = |step: &Step| {
        let task = |number| {
            let mut point = Point { number, ..Point::default() };
            step.sweep.iter().for_each(|sweep| sweep.put_values(number, &mut point.values));
            point.action(step.action().unwrap()).unwrap()
        };
        Vec::from_iter((0..step.sweep.as_ref().map_or(1, |it| it.count().unwrap())).map(task))
    };
    draft.job.steps.iter().flat_map(of_step).collect()
}

/// Every task's arguments.
pub(super) fn lines(draft: &Draft) -> Vec<String> {
    tasks(draft).iter().map(|task| task.arguments.join(" ")).collect()
}

/// Adds sweeps to a job, on its line 4.
fn swept(job: &str, sweeps: &str) -> String {
    job.replace("</JobDefinition>", &format!("\n{sweeps}</JobDefinition>"))
}

fn with_arguments(arguments: &[&str]) -> String {
    with_program(&arguments.iter().map(|it| tag("Argument", it)).collect::<String>())
}

fn assign(paths: &[&str], function: &str) -> String {
    let binding =
        "<NamespaceBinding prefix='p' ns='http://schemas.ggf.org/jsdl/2005/11/jsdl-posix'/>";
    let node = |path: &&str| tag("DocumentNode", &(binding.to_owned() + &tag("Match", path)));
    tag("Assignment", &(paths.iter().map(node).collect::<String>() + function))
}

fn sweep(paths: &[&str], function: &str) -> String {
    tag("Sweep", &assign(paths, function))
}

fn values(values: &[&str]) -> String {
    tag("Values", &values.iter().map(|it| tag("Value", it)).collect::<String>())
}

fn up_to(end: u64) -> String {
    format!("<LoopInteger start='1' end='{end}'/>")
}

/// A job whose one argument takes a function's values.
fn over(function: &str) -> String {
    swept(&with_arguments(&["x"]), &sweep(&["//p:Argument"], function))
}

#[test]
fn a_function_gives_its_values_in_order() {
    for (function, expected) in [
        ("<Values><Value> a b </Value><Value/><Value>{{c}}</Value></Values>", "a b,,{{c}}"),
        ("<LoopInteger start='1' end='3'/>", "1,2,3"),
        ("<LoopInteger start='+5' end='-2' step='-3'/>", "5,2,-1"),
        ("<LoopInteger start='1' end='4'><Exception>2</Exception></LoopInteger>", "1,3,4"),
        ("<LoopDouble start='0' end='0.3' step='0.1'/>", "0.0,0.1,0.2,0.3"),
        ("<LoopDouble start='1E-3' end='.0025' step='1e-3'/>", "0.001,0.002"),
        (
            "<LoopDouble start='1e2' end='2e2' step='50'><Exception>150.0</Exception></LoopDouble>",
            "100,200",
        ),
    ] {
        assert_eq!(lines(&accepted(over(function))).join(","), expected);
    }
    let stray = "<LoopInteger start='1' end='5' step='2'><Exception>2</Exception></LoopInteger>";
    warned(&accepted(over(stray)), "never comes to this <Exception>");
}

#[test]
fn a_faulty_function_is_refused() {
    for (function, expected) in [
        ("", "job:4:8: <Assignment> has no <Values>"),
        ("<Values/>", "the sweep is empty"),
        ("<Values><Value><a/></Value></Values>", "<Value> takes text"),
        ("<LoopInteger start='1' end='3' step='0'/>", "never leads from `start` to `end`"),
        ("<LoopInteger start='3' end='1'/>", "never leads from `start` to `end`"),
        ("<LoopInteger start='1.5' end='3'/>", "`start` takes a whole number"),
        ("<LoopDouble start='0' end='INF' step='1'/>", "`end` takes a number"),
        ("<LoopDouble start='0' end='1'/>", "has no `step`"),
        ("<Value>a</Value>", "did you mean `Values`?"),
    ] {
        refused(over(function), expected);
    }
}

#[test]
fn a_loop_is_not_listed() {
    let draft = accepted(over(&up_to(10_000_000)));
    let axes = Vec::from_iter(draft.job.steps[0].sweep.as_ref().unwrap().axes());
    assert!(matches!(axes[..], [Axis::Numbers { count: 10_000_000, .. }]));
}

#[test]
fn assignments_step_together_nested_sweeps_multiply_and_siblings_add_up() {
    let job = with_arguments(&["a", "b", "c"]);
    let at = |position: u8, list| assign(&[&format!("//p:Argument[{position}]")], &values(list));
    let (one, two, three) = (at(1, &["1", "2"]), at(2, &["x", "y"]), at(3, &["z"]));
    let read = |sweeps: String| lines(&accepted(swept(&job, &sweeps)));
    let sweep = |parts: &[&str]| tag("Sweep", &parts.concat());
    assert_eq!(read(sweep(&[&one, &two])), ["1 x c", "2 y c"]);
    assert_eq!(read(sweep(&[&one, &sweep(&[&two])])), ["1 x c", "1 y c", "2 x c", "2 y c"]);
    assert_eq!(read(sweep(&[&one]) + &sweep(&[&three])), ["1 b c", "2 b c", "a b z"]);
    let inner_siblings = sweep(&[&three, &sweep(&[&one]), &sweep(&[&two])]);
    assert_eq!(read(inner_siblings), ["1 b z", "2 b z", "a x z", "a y z"]);
    refused(swept(&job, &sweep(&[&one, &three])), "has 1 values, and the first has 2");
    refused(swept(&job, &sweep(&[&one, &sweep(&[&one])])), "two values at once");
}

#[test]
fn a_match_names_a_text_or_a_part_of_one() {
    let job = with_arguments(&["één", "two"]).replace("<Argument>t", "<Argument id='b'>t");
    let read = |paths: &[&str]| accepted(swept(&job, &sweep(paths, &values(&["_"]))));
    for (path, expected) in [
        ("/JobDefinition/*/Application/p:*/p:Argument[1]/text()", "_ two"),
        ("\n  //p:Argument[ last() ]\n", "één _"),
        ("(//p:Argument)[position() = 2]", "één _"),
        ("Application//Argument[@id=\"b\"]", "één _"),
        ("//*[Executable='/bin/true']/Argument[.='two']", "één _"),
        ("substring(//p:Argument[1], 2, 1)", "é_n two"),
        ("substring(//p:Argument[1], 2)", "é_ two"),
        ("substring(//p:Argument[2], 3, 9)", "één tw_"),
    ] {
        let draft = read(&[path]);
        assert_eq!((lines(&draft), draft.warnings), (vec![expected.into()], vec![]), "{path}");
    }
    let both = ["substring(//Argument[2], 3, 1)", "substring(//Argument[2], 1, 1)"];
    assert_eq!(lines(&read(&both)), ["één _w_"]);
    assert_eq!(lines(&read(&["//p:Argument"])), ["_ two"]);
    warned(&read(&["//p:Argument"]), "selects 2 nodes; only the first is swept");
}

#[test]
fn a_match_that_would_change_nothing_is_refused() {
    for (path, expected) in [
        ("//p:Argument[2]", "<Match> selects nothing"),
        ("//x:Argument", "<Match> selects nothing"),
        ("//Value", "<Match> selects nothing"),
        ("//q:Argument", "no <NamespaceBinding> has the prefix `q`"),
        ("//Application", "holds elements rather than text"),
        ("substring(//Argument, 4, 1)", "selects nothing of the 3 characters"),
        ("substring(//Argument, N + 1, 1)", "expected a whole number at `N + 1, 1)`"),
        ("//Argument | //Output", "expected the end"),
    ] {
        refused(swept(&with_arguments(&["one"]), &sweep(&[path], &values(&["a"]))), expected);
    }
}

#[test]
fn the_jobs_name_stays_as_it_is_written() {
    let job = job(TRUE, &tag("JobIdentification/JobName", "run-i"));
    let draft = accepted(swept(&job, &sweep(&["substring(//JobName, 5, 1)"], &up_to(3))));
    assert_eq!((draft.job.name.as_deref(), tasks(&draft).len()), (Some("run-i"), 3));
    warned(&draft, "<JobName> stays as it is written");
}

#[test]
fn a_value_that_no_template_can_hold_makes_steps_and_the_rest_stays_lazy() {
    let job = with_resources(&tag("TotalCPUCount/Exact", ""))
        .replace(TRUE, &(TRUE.to_owned() + "<Argument/>"));
    let inner = sweep(&["//Exact"], &values(&["2", "4"]));
    let draft =
        accepted(swept(&job, &tag("Sweep", &(assign(&["//Argument"], &up_to(3)) + &inner))));
    let steps =
        draft.job.steps.iter().map(|it| (it.name.as_str(), it.action().unwrap().needs.cores));
    assert_eq!(Vec::from_iter(steps), [("job-1", 2), ("job-2", 4)]);
    assert_eq!(lines(&draft), ["1", "2", "3", "1", "2", "3"]);
    assert_eq!(
        tasks(&draft)[5].env,
        [("sweep1".into(), "3".into()), ("sweep2".into(), "4".into())].into()
    );
}

#[test]
fn an_attribute_can_be_swept() {
    let job = with_program("<Environment name='A'>on</Environment>");
    let draft = accepted(swept(&job, &sweep(&["//Environment/@name"], &values(&["B", "C"]))));
    let tasks = tasks(&draft);
    assert_eq!([&tasks[0].env["B"], &tasks[1].env["C"]], ["on", "on"]);
}

#[test]
fn values_that_are_shell_code_are_written_into_their_commands() {
    let job = with_arguments(&["-c", "x"]).replace("/bin/true", "/bin/sh");
    let draft = accepted(swept(&job, &sweep(&["//Argument[2]"], &values(&["date; id", "ls -l"]))));
    assert_eq!(lines(&draft), ["-c date; id", "-c ls -l"]);
    assert_eq!(Plan::new(draft.job).unwrap().tasks(), Some(2));
}

#[test]
fn each_task_picks_the_input_that_has_its_name() {
    let job = job(
        &(TRUE.to_owned() + &tag("Input", "N.in")),
        &staging("N.in", &tag("Source/URI", "N%20a")),
    );
    let paths = ["Input", "FileName", "URI"].map(|name| format!("substring(//{name}, 1, 1)"));
    let draft = accepted(swept(&job, &sweep(&paths.each_ref().map(String::as_str), &up_to(9))));
    let [picked] = &draft.sent[0].picked[..] else { panic!("{draft:?}") };
    assert_eq!(
        (picked.source.to_str(), picked.target.as_str()),
        (Some("{{sweep1}} a"), "{{sweep1}}.in")
    );
    assert_eq!(action(&draft).stdin.as_ref(), Some(&picked.target));
    assert_eq!((draft.job.steps.len(), inputs(&draft), draft.warnings), (1, vec![], vec![]));
}

#[test]
fn sources_that_land_under_one_name_get_a_step_each() {
    let job = job(TRUE, &staging("in", &tag("Source/URI", "x")));
    let over = |list| swept(&job, &sweep(&["//URI"], &values(list)));
    let draft = accepted(over(&["a", "file:///srv/b"]));
    let sources = draft.sent.iter().map(|sent| sent.inputs[0].source.to_str().unwrap());
    assert_eq!(Vec::from_iter(sources), ["a", "/srv/b"]);
    held_back(over(&["a", "gsiftp://host.invalid/b"]), "`gsiftp`");
    assert_eq!(accepted(over(&["ftp:a", "ftp:b"])).unsupported.len(), 1);
}

#[test]
fn a_swept_scheme_is_judged_by_its_values() {
    let job = job(TRUE, &staging("out", &tag("Target/URI", "X://host.invalid/out")));
    held_back(swept(&job, &sweep(&["substring(//URI, 1, 1)"], &values(&["ftp"]))), "`ftp`");
}

fn file_sweep(tokens: &str, function: &str) -> String {
    let parameter = tag("FileSweep", &(tag("TemplateFile/FileName", "deck") + tokens));
    tag("Sweep/Assignment", &(parameter + function))
}

#[test]
fn a_file_sweep_becomes_replacements() {
    let sweeps =
        file_sweep("<FileToken value='N'/><FileToken value='NN' assignDefault='0'/>", &up_to(1))
            + &file_sweep("<FileToken value='{{M}}'/>", &values(&["m"]));
    let draft = accepted(swept(&job(TRUE, ""), &sweeps));
    let replaced = |task: &Action| {
        let each =
            task.replacements.iter().map(|it| format!("{}:{}={}", it.file, it.token, it.value));
        Vec::from_iter(each).join(" ")
    };
    let found = Vec::from_iter(tasks(&draft).iter().map(replaced));
    assert_eq!(found, ["deck:NN=1 deck:N=1", "deck:{{M}}=m deck:NN=0"]);
    assert_eq!(inputs(&draft), ["deck -> deck"]);
    warned(&draft, "no <DataStaging> brings deck");
    let twice = file_sweep(&"<FileToken value='N'/>".repeat(2), &up_to(1));
    refused(swept(&job(TRUE, ""), &twice), "two values at once");
}

#[test]
fn a_sweep_past_a_limit_is_refused_before_it_is_expanded() {
    let cores = |job: &str, end| swept(job, &sweep(&["//Exact"], &up_to(end)));
    let small = with_resources(&tag("TotalCPUCount/Exact", "1"));
    let large = small.replace(TRUE, &format!("{TRUE}<!--{}-->", " ".repeat(100_000)));
    let gap = "<LoopInteger start='0' end='1000000'><Exception>2</Exception></LoopInteger>";
    refused(over(&up_to(10_000_001)), "10000001 tasks; the limit is 10000000");
    refused(over(&up_to(i64::MAX as u64)), "the limit is 10000000");
    refused(over(gap), "1000001 values in a loop with exceptions");
    refused(cores(&small, 10_001), "10001 steps; the limit is 10000");
    refused(cores(&large, 1000), "expands past the limit of 64 MiB");
    let long = sweep(&[&"/*".repeat(3000)], &up_to(1));
    refused(swept(&small, &long), "6000 bytes in one <Match>");
    let siblings = sweep(&["//Argument"], &up_to(6_000_000)).repeat(2);
    refused(swept(&with_arguments(&["x"]), &siblings), "12000000 tasks");
}

/// However the reader divides the work between templates and steps, the tasks are those that
/// writing the values into the text gives.
#[test]
fn a_swept_text_is_the_text_with_its_values_written_in() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut text = |_| {
            let pieces = ["{{", "}}", "{", "}", "a", "é", "sweep1"];
            let length = random.usize(..3);
            String::from_iter((0..length).map(|_| random.choice(pieces).unwrap()))
        };
        let [before, between, after, a, b, c] = std::array::from_fn(&mut text);
        let part = |head: &str| format!("substring(//Argument, {}, 1)", head.chars().count() + 1);
        let inner = sweep(&[&part(&format!("{before}X{between}"))], &values(&[&c]));
        let sweeps = tag("Sweep", &(assign(&[&part(&before)], &values(&[&a, &b])) + &inner));
        let file = swept(&with_arguments(&[&format!("{before}X{between}Y{after}")]), &sweeps);
        let expected = [a, b].map(|it| format!("{before}{it}{between}{c}{after}"));
        assert_eq!(lines(&accepted(&file)), expected, "{file}");
    }
}

#[test]
fn the_example_is_one_lazy_step() {
    let draft = accepted(EXAMPLE);
    assert_eq!((draft.job.steps.len(), tasks(&draft).len()), (1, 6));
    assert_eq!((draft.warnings, draft.unsupported), (vec![], vec![]));
}

#[test]
fn a_mutated_sweep_is_a_valid_job_or_is_refused() {
    let pieces = ["", "0", "-", "9", "e9", ".", "/", "[1]", "{{", "é", "*", "@"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut file = EXAMPLE.to_owned();
        let start = random.usize(..file.len() - 2);
        file.replace_range(start..start + random.usize(..3), random.choice(pieces).unwrap());
        if let Ok(draft) = read_job(file.as_bytes()) {
            let cause = Plan::new(draft.job).err().map(|invalid| invalid.cause);
            assert_eq!(cause.filter(|cause| !cause.awaits_inputs()), None, "{file}");
        }
    }
}
