//! Real files from other projects, where a copy of them lies beside the repository.

use std::{fs, path::Path};

use crate::{accepted, refused};

/// Parts of file names, and the construct for which such a file is refused.
const UNSUPPORTED: [(&str, &str); 5] = [
    ("-sweep-", "<Sweep>"),
    ("-mpi.", "parallel applications"),
    ("-collection-", "<JobCollection>"),
    ("-hpcp-credentials-", "<ExclusiveExecution>"),
    ("xenbee-", "<InstanceDefinition>"),
];

#[test]
fn real_jsdl_gives_the_expected_job_or_a_named_refusal() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples");
    if !folder.exists() {
        return eprintln!("skipped: there is no {}", folder.display());
    }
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
        if let Some((_, construct)) = UNSUPPORTED.iter().find(|(part, _)| path.contains(part)) {
            refused(file, construct);
        } else if complete == "no" {
            refused(file, if tasks == "0" { "not JSDL" } else { "nothing to run" });
        } else {
            let draft = accepted(file);
            let step = crate::action(&draft);
            assert_eq!(draft.job.name.as_deref().unwrap_or_default(), name);
            assert_eq!(step.executable, executable);
            assert_eq!(step.arguments.len().to_string(), arguments);
            assert_eq!(
                smartgrid_proto::Plan::resume(draft.job.clone())
                    .unwrap()
                    .tasks()
                    .unwrap()
                    .to_string(),
                tasks
            );
            assert!(valid == "yes" || !draft.warnings.is_empty());
        }
    }
}
