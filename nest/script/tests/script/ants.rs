//! What an ant can do.

use std::collections::BTreeMap;

use smartgrid_proto::message::scripted::{AntResults, Observation, Release};
use smartgrid_script::{Actions, RunCause, Species, sum_up};

use crate::nest::{advert, context, run, visit};

fn reports(actions: Actions) -> String {
    Vec::from_iter(actions.reports.into_iter().map(|it| it.json)).join(" ")
}

#[test]
fn the_library_does_what_rhai_s_does() {
    for (expression, json) in [
        ("[-here().cores, abs(-2), max(1, 2.5), 7 / 2, 2 ** 3]", "[-1,2,2.5,3,8]"),
        ("[parse_int(here().labels.price), 2.7.floor(), 3.to_float()]", "[9,2.0,3.0]"),
        ("`${here()} has ${[1, 'a']}` + 1", r#""n1 has [1,\"a\"]1""#),
        (r#"["a,B".to_lower().split(","), "é".len(), "b" in "abc"]"#, r#"[["a","b"],1,true]"#),
        ("[here() in neighbours(), neighbours()[1] in neighbours()]", "[false,true]"),
        (
            "[here() == (), () != here(), here() == here(), state.get(`a`)]",
            "[false,true,true,null]",
        ),
        ("{ let a = [3, 1.5, 2]; a.sort(); a.push(a.shift()); a += 9; a }", "[2,3,1.5,9]"),
        ("{ let m = #{b: 1}; m.a = 2; m[`c`] = 3; m.remove(`b`); m.keys() }", r#"["a","c"]"#),
        (
            "[#{a: [1]} == #{a: [1]}, [1] != [2], `a` in #{a: 1}, 2 in 0..3]",
            "[true,true,true,true]",
        ),
        ("{ let n = 0; for (x, i) in [5, 6] { for j in 0..=x { n += i; } } n }", "7"),
        ("switch here().cores { 1 => `y`, _ => 0 }", "\"y\""),
        (
            "[`2`.to_number(), ` 2.5`.to_number(), `inf`.to_number(), to_number(())]",
            "[2,2.5,null,null]",
        ),
        ("{ let s = `a`; s += 1; s += `b`; s }", "\"a1b\""),
    ] {
        let done = visit(&format!("let it = {expression}; report(it);")).map(reports);
        assert_eq!(done.as_deref(), Ok(json), "{expression}");
    }
}

#[test]
fn state_arrives_as_it_left_with_its_sites() {
    let source = "fn visit(state) {
            if state.is_empty() { migrate(neighbours()[0], #{ n: 1, x: 1.0, at: [here(), ()] }); }
            else { report([state, state.at[0].labels.price]); }
        }
        fn failed(state, site, reason) { report([state.n, site, reason]); }";
    let (species, mut left) =
        (Species::compile(source, &BTreeMap::new()).unwrap(), run(source).unwrap());
    let departure = left.departures.remove(0);
    assert_eq!(departure.to, advert(2));
    let on = |cause| reports(species.run(&cause, context()).0.unwrap());
    assert_eq!(
        on(RunCause::Arrived(departure.state.clone())),
        r#"[{"at":["n1",null],"n":1,"x":1.0},"9"]"#
    );
    assert_eq!(on(RunCause::Failed(departure, "no".into())), r#"[1,"n2","no"]"#);
}

#[test]
fn arguments_replace_constants_which_every_function_sees() {
    let source = "const N = -1; const WORD = `a`; const ALL = [1];
        fn both() { [N, WORD, ALL] } fn visit(state) { let ALL = 2; report(both() + [ALL]); }";
    let with = |name: &str, text: &str| {
        let species = Species::compile(source, &[(name.into(), text.into())].into());
        let species = species.map_err(|error| error.message)?;
        Ok(reports(
            species.run(&RunCause::Arrived(RunCause::initial_state()), context()).0.unwrap(),
        ))
    };
    assert_eq!(with("n", "7"), Ok(r#"[7,"a",[1],2]"#.into()));
    assert_eq!(with("WORD", "7"), Ok(r#"[-1,"7",[1],2]"#.into()));
    assert_eq!(with("n", "x"), Err::<_, String>(r#"`n` is a whole number, not "x""#.into()));
    assert_eq!(with("m", "1"), Err("the script has no argument `m`; it takes n, word".into()));
}

#[test]
fn the_same_seed_gives_the_same_run() {
    let draw = || visit("report([random(1000000), random(1000000)]);").map(reports);
    assert_eq!(draw(), draw());
    assert!(visit("random(0);").unwrap_err().message.contains("no number to choose"));
}

#[test]
fn what_one_visit_may_ask_for_is_capped() {
    let long = |bytes: u32| format!("let s = `x`; while s.len() < {bytes} {{ s += s; }}");
    for (body, limit) in [
        ("loop { clone(neighbours()[0], 1); }".into(), "more than 16 clones"),
        ("loop { report(1); }".into(), "2048 bytes of reports"),
        ("loop { tell(here()); }".into(), "4 calls of `tell`"),
        ("for i in 0..99 { keep(`${i}`, 1, 1); }".into(), "more than 32 notes"),
        ("keep(`a`, 1, 3601);".into(), "0 to 3600 seconds"),
        ("for it in neighbours() { migrate(it, 1); }".into(), "migrates once"),
        ("migrate(here(), 1);".into(), "is at n1 already"),
        (long(4096) + "keep(`a`, s, 1);", "larger than 4 KiB"),
        (long(16384) + "migrate(neighbours()[0], s);", "larger than 16 KiB"),
        (long(8192) + "loop { clone(neighbours()[0], s); }", "65536 bytes of state"),
    ] {
        let error = visit(&body).unwrap_err();
        assert!(error.message.contains(limit), "{body}: {error}");
    }
}

#[test]
fn summing_up_has_a_budget_too_and_its_failure_is_a_mishap() {
    let source = "fn visit(state) {} fn total(sum, n) { for i in 0..n {} (sum ?? 0) + n }".into();
    let (signer, (stamp, arguments, budget, lifetime)) =
        (advert(1).credentials.clone(), Default::default());
    let release = Release { signer, stamp, source, arguments, budget, lifetime };
    let sum_of = |reports: usize| {
        let report = Observation { site: advert(1).name().clone(), json: "19000".into() };
        let mut results = AntResults { reports: vec![report; reports], ..AntResults::default() };
        (sum_up(&release, &mut results), results.mishaps.pop().map(|it| it.reason))
    };
    assert_eq!(sum_of(3), (Some(57_000.into()), None));
    let reason = "in `total`, all its calls take more than 5000000 operations";
    assert_eq!(sum_of(300), (None, Some(reason.into())));
}
