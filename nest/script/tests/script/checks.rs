//! Mistakes are named, with their line.

use std::collections::BTreeMap;

use smartgrid_script::Species;

use crate::nest::{run, visit};

#[test]
fn a_mistake_is_found_before_any_run() {
    for (line, fault) in [
        ("let x = ;", "unexpected ';'"),
        ("reprot(1);", "there is no function `reprot`"),
        ("state.a.push(reprot(1));", "there is no function `reprot`"),
        ("if stat.a {}", "there is no variable `stat`"),
        ("sleep(9);", "there is no function `sleep`"),
        ("timestamp();", "there is no function `timestamp`"),
        ("`x`.pad(9, ``);", "there is no function `pad`"),
        ("eval(`1`);", "`eval` is not available"),
        ("import `a` as a;", "`import` is not available"),
        ("print(1);", "`print` is not available"),
        ("Fn(`visit`);", "`Fn` is not available"),
        ("try {} catch {}", "`try` is not available"),
        ("this;", "`this` is not available"),
        ("let f = visit;", "there is no variable `visit`"),
        ("let f = |x| x;", "unexpected '|'"),
    ] {
        let source = format!("fn visit(state) {{\n{line}\n}}");
        let error = Species::compile(&source, &BTreeMap::new()).unwrap_err();
        assert!(error.line == Some(2) && error.message.contains(fault), "{line}: {error}");
    }
}

#[test]
fn a_script_has_the_shape_of_its_kind() {
    let fault = |source| run(source).unwrap_err().to_string();
    assert_eq!(fault(""), "the script has no `fn visit(state)`");
    assert_eq!(fault("fn visit() {}"), "`visit` has other parameters than `fn visit(state)`");
    assert!(fault("\nreport(1);").starts_with("line 2: only functions, and constants"));
    assert!(fault("const A = 2 ** 60;").starts_with("line 1: only functions, and constants"));
}

#[test]
fn a_failure_names_the_innermost_line_in_harmless_words() {
    let error = run("fn visit(state) { inner(); }\nfn inner() {\nthrow \"a\\x1b[2J\\nb\"; }");
    assert_eq!(error.unwrap_err().to_string(), "line 3: a [2J b");
    assert!(
        visit("state.missing > 1").unwrap_err().message.starts_with("the map has no `missing`")
    );
    assert!(visit("here().coers").unwrap_err().message.contains("coers"));
}
