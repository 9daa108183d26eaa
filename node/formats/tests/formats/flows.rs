//! Sweeps, steps and skeletons in a job file.

use smartgrid_proto::{Plan, Size, Values};

use crate::{accepted, refused};

fn sweep(keys: &str) -> String {
    format!("command = ['true']\n{keys}")
}

/// Steps that each run a command, given as `name: keys`.
fn steps(all: &[&str]) -> String {
    let step = |text: &&str| {
        let (name, keys) = text.split_once(':').unwrap_or((text, ""));
        let is_skeleton = ["pipe", "farm", "if", "while", "for ", "map"]
            .iter()
            .any(|it| keys.trim().starts_with(it));
        format!(
            "[steps.{name}]\n{}\n{}\n",
            keys.trim(),
            if is_skeleton { "" } else { "command = ['true']" }
        )
    };
    all.iter().map(step).collect()
}

fn points(keys: &str) -> Vec<String> {
    let sweep = accepted(sweep(keys)).job.steps.remove(0).sweep.unwrap();
    let point = |position| {
        let mut values = Values::new();
        sweep.put_values(position, &mut values);
        Vec::from_iter(values.into_values()).join(" ")
    };
    (0..sweep.count().unwrap()).map(point).collect()
}

#[test]
fn each_form_of_a_sweep_gives_its_values() {
    assert_eq!(points("for_each.x = ['a b', 1.50, true]"), ["a b", "1.50", "true"]);
    assert_eq!(points("for_each.x = { from = 1, to = 3 }"), ["1", "2", "3"]);
    assert_eq!(
        points("for_each.x = { from = 0, to = 0.35, step = 0.1 }"),
        ["0.0", "0.1", "0.2", "0.3"]
    );
    assert_eq!(points("for_each.x = { from = 2, to = -3, step = -2 }"), ["2", "0", "-2"]);
    assert_eq!(points("for_each.x = { lines = 'lines.txt' }"), ["one", "two words"]);
    assert_eq!(points("for_each.x = { files = 'in/*.txt' }"), ["in/a.txt", "in/b.txt"]);
    assert_eq!(points("for_each.x = { files = '/srv/*.txt' }"), ["a.txt", "b.txt"]);
    assert_eq!(points("for_each.row = { csv = 'table.csv' }"), ["1 x", "2 y"]);
    assert_eq!(points("for_each.row = { csv = 'table.csv', columns = ['b'] }"), ["x", "y"]);
}

#[test]
fn values_multiply_in_the_order_of_the_file_unless_they_are_zipped() {
    let three = "for_each.c = [1, 2]\nfor_each.b = [3, 4]\nfor_each.a = [5, 6]\n";
    assert_eq!(points(three)[..3], ["5 3 1", "6 3 1", "5 4 1"]);
    assert_eq!(points(&format!("{three}zip = ['a', 'c']")), ["5 3 1", "5 4 1", "6 3 2", "6 4 2"]);
}

#[test]
fn a_bad_sweep_is_refused_at_its_place() {
    for (keys, expected) in [
        ("for_each.x = []", "job:2:10: the sweep is empty"),
        ("for_each.x = '1-10'", "does not say what its values are (write a list"),
        ("for_each.x = { from = 3, to = 1 }", "give a negative `step`"),
        ("for_each.x = { from = 1e3, to = 1 }", "takes a plain number"),
        ("for_each.task = [1]", "`task` is taken"),
        ("for_each.a-b = [1]", "cannot name a value"),
        ("for_each.a = [1]\nfor_each.t = { csv = 'table.csv' }", "two values are named `a`"),
        ("for_each.t = { csv = 'ragged.csv' }", "ragged.csv:3:1: this row has 1 of"),
        ("for_each.t = { csv = 'table.csv', columns = ['c'] }", "unknown column `c`"),
        (
            "for_each.a = [1]\nfor_each.b = [1, 2]\nzip = ['a', 'b']",
            "job:4:1: the lists to zip differ",
        ),
        (
            "for_each.a = { from = 1, to = 5000 }\nfor_each.b = { from = 1, to = 5000 }",
            "25000000 tasks",
        ),
        (
            "for_each.book = [1]\nstdout = '{{boook}}'",
            "job:3:11: unknown placeholder {{boook}} (did you mean {{book}}?)",
        ),
        ("for_each.x = ['../a']\noutputs = ['{{x}}']", "not a path inside"),
        ("array = '1-2'\nfor_each.a = [1]", "not both"),
        ("max_running = 0", "from 1 up"),
    ] {
        refused(sweep(keys), expected);
    }
}

#[test]
fn a_file_that_is_not_there_leaves_a_job_that_can_be_shown_but_not_submitted() {
    for (source, expected) in
        [("files = '*.none'", "no file matches"), ("csv = 'none'", "cannot read none")]
    {
        let draft = accepted(format!("command = ['{{{{x}}}}']\nfor_each.x = {{ {source} }}"));
        assert!(draft.unsupported[0].message.contains(expected));
        assert_eq!(Plan::resume(draft.job).unwrap().tasks(), None);
    }
}

#[test]
fn a_value_that_a_shell_would_read_as_code_is_refused() {
    let job = |value: &str| {
        format!("command = ['bash', '-ec', 'echo {{{{x}}}}']\nfor_each.x = ['{value}']")
    };
    refused(job("$(id)"), "job:1:33: a shell would read the values of {{x}} as code");
    accepted(job("plain-1.txt"));
    accepted("command = ['sh', '-c', 'echo \"$1\"', 'sh', '{{x}}']\nfor_each.x = ['$(id)']");
}

#[test]
fn a_step_that_would_miss_the_values_that_it_means_draws_a_warning() {
    crate::warned(&accepted("script = 'echo {{x}}'\nfor_each.x = [1]"), "has that value as \"$x\"");
    let stale = "steps.a.pipe = [{ script = 'x', stdout = 'lines.txt' }, { script = 'y', for_each.v.lines = 'lines.txt' }]";
    crate::warned(&accepted(stale), "add `received = true`");
}

#[test]
fn a_column_answers_to_the_job_files_spelling() {
    for (keys, names) in [
        ("command = ['echo', '{{A}}']", "A b"),
        ("command = ['echo', '{{A}}', '{{a}}']", "a b A"),
        ("script = 'echo ${A} $b'", "a b A"),
        ("script = 'A=1; echo $A'", "a b"),
    ] {
        let draft = accepted(format!("{keys}\nfor_each.row.csv = 'table.csv'"));
        let sweep = draft.job.steps[0].sweep.as_ref().unwrap();
        assert_eq!(sweep.axes().next().unwrap().names().join(" "), names);
        let mut values = smartgrid_proto::Values::new();
        sweep.put_values(1, &mut values);
        assert!(values.iter().all(|(name, value)| value == if name == "b" { "y" } else { "2" }));
    }
}

#[test]
fn a_cycle_is_named_step_by_step() {
    let file = steps(&["a: after = 'b'", "b: after = ['z', 'c']", "c: after = 'a'", "z"]);
    refused(file, "job:1:8: the steps form a cycle: a -> b -> c -> a");
    refused(steps(&["a: pipe = ['a']"]), "cycle: a -> a");
}

#[test]
fn steps_that_do_not_fit_together_are_refused() {
    for (all, expected) in [
        (
            &["count", "b: after = ['cuont']"][..],
            "job:5:10: unknown step `cuont` (did you mean `count`?)",
        ),
        (&["a", "b: follows = 'a'"], "`a` is no sweep"),
        (
            &["a: array = '1-2'", "b: array = '1-2'", "c: follows = ['a', 'b']"],
            "`b` has other points",
        ),
        (&["a: when = 'failure'"], "`when` needs `after`"),
        (&["a", "b: after = 'a'\nwhen = 'faliure'"], "did you mean `failure`?"),
        (&["a", "b: pipe = ['a']", "c: after = 'a'"], "`a` is a part of a skeleton"),
        (&["a", "b: after = 'a'", "c: pipe = ['b', 'a']"], "`a` is not an earlier stage"),
        (&["a: array = '1-2'", "b: if = 'a'\nthen = 'a'"], "`a` must be one command"),
        (&["a", "b: while = 'a'"], "`while` needs a `do`"),
        (&["a", "b: farm = 'a'"], "needs a `for_each`"),
        (&["a", "b: pipe = ['a']\ncores = 2"], "`cores` does not go with `pipe`"),
        (
            &["a: stdout = '{{round}}'", "b: for = 2\ndo = 'a'", "c: pipe = ['a']"],
            "unknown placeholder",
        ),
        (&["a: array = '1-200000'\nstdout = 'x'", "b: after = 'a'"], "would receive 200000 files"),
        (&["a: array = '1-9000'", "b: for = 9000\ndo = 'a'"], "81000000 tasks"),
        (&["a: depends_on = 'b'"], "did you mean `after`?"),
        (&["a: name = 'b'"], "belongs to the whole job"),
    ] {
        refused(steps(all), expected);
    }
}

#[test]
fn skeletons_nest_only_so_deep() {
    let level = |n: usize| format!("s{n}: pipe = ['s{}']", n + 1);
    let all = Vec::from_iter((0..33).map(level).chain(["s33".into()]));
    refused(steps(&Vec::from_iter(all.iter().map(String::as_str))), "33 levels of skeletons");
}

#[test]
fn settings_above_the_steps_hold_for_each_that_does_not_set_its_own() {
    let file =
        format!("memory = '1G'\nenv.A = 1\n{}", steps(&["a", "b: memory = '2G'\nenv.B = 2"]));
    let job = accepted(file).job;
    let seen =
        job.steps.iter().flat_map(|step| step.action()).map(|it| (it.needs.memory, it.env.len()));
    assert!(seen.eq([(Size(1 << 30), 1), (Size(2 << 30), 2)]));
}

#[test]
fn a_part_can_be_written_in_place_and_a_splitter_yields_its_parts() {
    let job = accepted("[steps.a]\nsplit.script = 'x'\nmap = { pipe = [{ script = 'y' }] }").job;
    assert!(
        job.steps.iter().map(|step| step.name.as_str()).eq(["a", "a.split", "a.map", "a.map.1"])
    );
    assert_eq!(job.steps[1].action().unwrap().outputs, ["parts".parse().unwrap()]);
}

#[test]
fn standard_input_is_sent_along_only_to_a_step_that_receives_nothing() {
    let draft = accepted(steps(&["a: stdin = 'x'", "b: after = 'a'\nstdin = 'a/y'"]));
    assert!(draft.sent.iter().map(|sent| sent.inputs.len()).eq([1, 0]));
}
