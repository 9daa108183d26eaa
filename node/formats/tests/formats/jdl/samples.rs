//! Real files from other projects, where a copy of them lies beside the repository.

use std::{fs, path::Path};

use smartgrid_formats::read_job;

use super::{Beside, tasks};

#[test]
#[ignore = "needs the files in ../shared/samples"]
fn real_jdl_gives_the_expected_job() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples");
    let table = fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let files = Beside(|path: &str| fs::read(folder.join("jdl").join(path)).ok());
    let rows = Vec::from_iter(table.lines().filter(|row| row.starts_with("jdl/")));
    assert!(!rows.is_empty());
    for row in rows {
        let [path, name, executable, arguments, count, _, complete, ..] =
            Vec::from_iter(row.split('\t'))[..]
        else {
            panic!("a short row: {row}");
        };
        let read = read_job(&fs::read(folder.join(path)).unwrap(), &files, None);
        if complete == "no" {
            assert!(read.unwrap_err().message.contains("nothing to run"), "{path}");
            continue;
        }
        let draft = read.expect(path);
        let tasks = tasks(&draft);
        assert_eq!(draft.job.name.as_deref().unwrap_or_default(), name, "{path}");
        assert!(executable.is_empty() || tasks[0].executable == executable, "{path}");
        assert_eq!(tasks[0].arguments.len().to_string(), arguments, "{path}");
        assert_eq!(tasks.len().to_string(), count, "{path}");
        if ["jdl/glite-true.jdl", "jdl/glite-dag.jdl"].contains(&path) {
            assert!(draft.unsupported.is_empty() && draft.warnings.is_empty(), "{path}");
        }
    }
}
