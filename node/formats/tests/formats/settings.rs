use serde::Deserialize;
use smartgrid_formats::read_toml;

use crate::words;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    tasks: Tasks,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tasks {
    cores: u32,
    backend: Option<Backend>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Backend {
    Local,
    Slurm,
    Pbs,
}

fn error(file: &str) -> String {
    words(&[read_toml::<Settings>(file.as_bytes()).unwrap_err()])
}

#[test]
fn settings_read_as_editors_save_them() {
    let tasks = Tasks { cores: 2, backend: Some(Backend::Pbs) };
    let file = "\u{feff}[tasks]\r\ncores = 2\r\nbackend = 'pbs'";
    assert_eq!(read_toml(file.as_bytes()), Ok(Settings { tasks }));
    assert_eq!(read_toml(b""), Ok(Settings::default()));
}

#[test]
fn a_misspelt_key_or_value_gets_a_suggestion_at_any_depth() {
    assert_eq!(error("[task]"), "job:1:2: unknown key `task` (did you mean `tasks`?)\n");
    assert_eq!(
        error("[tasks]\ncoers = 1"),
        "job:2:1: unknown key `coers` (did you mean `cores`?)\n"
    );
    assert_eq!(
        error("tasks.backend = 'Slrum'"),
        "job:1:17: unknown value `Slrum` (did you mean `slurm`?)\n"
    );
}

#[test]
fn a_backtick_in_a_misspelt_key_is_part_of_the_key() {
    assert_eq!(
        error("'tas`, ks' = 1"),
        "job:1:1: unknown key `tas`, ks` (expected one of: tasks)\n"
    );
}
