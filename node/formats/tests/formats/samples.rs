//! Real files from other projects, which lie beside the repository.

use std::{fs, path::Path};

use smartgrid_proto::Plan;

use crate::{accepted, action, refused};

/// The files that are refused, as their notes allow, and why.
const REFUSED: [(&str, &str); 4] = [
    ("genesis2-sweep-7-targets", "substring() selects nothing"),
    ("genesis2-sweep-template", "expected a whole number at `PLENGTH"),
    ("gridsam-wrong-namespace", "not JSDL"),
    ("unicore-empty", "nothing to run"),
];

#[test]
#[ignore = "needs the files in ../shared/samples"]
fn real_jsdl_gives_the_expected_job_or_a_named_refusal() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples");
    let table = fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let rows: Vec<_> = table.lines().filter(|row| row.starts_with("jsdl/")).collect();
    assert!(!rows.is_empty());
    for row in rows {
        let columns: Vec<_> = row.split('\t').collect();
        let [path, name, executable, arguments, tasks, valid, complete, ..] = columns[..] else {
            panic!("a short row: {row}");
        };
        eprintln!("{path}");
        let file = fs::read(folder.join(path)).unwrap();
        if let Some((_, why)) = REFUSED.iter().find(|(part, _)| path.contains(part)) {
            refused(file, why);
            continue;
        }
        let draft = accepted(file);
        let first = action(&draft);
        // The table gives a program as it is written, without the file system that holds it.
        let root = if path.contains("xenbee") { "/" } else { "" };
        assert_eq!(draft.job.name.as_deref().unwrap_or_default(), name);
        assert_eq!(first.executable, [root, executable].concat());
        assert_eq!(first.arguments.len().to_string(), arguments);
        assert_eq!(first.needs.app.is_some(), complete == "no");
        assert!(valid == "yes" || !draft.warnings.is_empty());
        assert_eq!(Plan::resume(draft.job).unwrap().tasks(), tasks.parse().ok());
    }
}
