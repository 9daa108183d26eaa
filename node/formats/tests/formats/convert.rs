//! Other formats as TOML.

use std::fs;
use std::path::Path;

use smartgrid_formats::{Files, convert, read_job};

use crate::{FULL_JSDL, FULL_TOML, accepted, action, inputs, refused};

/// The files in a directory, none of which a pattern matches.
struct Directory<'a>(&'a Path);

impl Files for Directory<'_> {
    fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        fs::read(self.0.join(path)).map_err(|error| error.to_string())
    }

    fn glob(&self, _: &str) -> Result<Vec<String>, String> {
        Ok(Vec::new())
    }
}

/// Returns how many of the files in a directory are jobs.
fn each_converts(directory: &Path) -> usize {
    let files = Directory(directory);
    let converts = |path: &Path| {
        let bytes = fs::read(path).ok()?;
        let draft = read_job(&bytes, &files, None).ok()?;
        let (toml, _) =
            convert(&bytes, &files).unwrap_or_else(|it| panic!("{}: {it}", path.display()));
        let again = read_job(toml.as_bytes(), &files, None).unwrap();
        assert_eq!(
            (again.job, again.unsupported.len()),
            (draft.job, draft.unsupported.len()),
            "{toml}"
        );
        Some(())
    };
    fs::read_dir(directory).unwrap().filter_map(|entry| converts(&entry.unwrap().path())).count()
}

#[test]
fn our_own_files_convert_to_the_same_job() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert!(each_converts(&root.join("../../examples")) >= 10);
    assert!(each_converts(&root.join("tests/formats/fixtures")) >= 2);
    assert_eq!(convert(FULL_TOML.as_bytes(), &crate::Beside).unwrap().0, FULL_TOML);
    assert!(convert(FULL_JSDL.as_bytes(), &crate::Beside).unwrap().0.contains("command = ["));
}

#[test]
#[ignore = "needs the files in ../shared/samples"]
fn real_files_convert_to_the_same_job_and_keep_what_is_unsupported() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples");
    for (format, least) in [("jsdl", 23), ("jdl", 14), ("xpdl", 5)] {
        assert!(each_converts(&folder.join(format)) >= least, "{format}");
    }
}

#[test]
fn toml_has_a_key_for_what_other_formats_can_say() {
    let draft = accepted(
        r#"
        app = ["blast/2", "{{a}}"]
        for_each.row = { columns = ["a", "b"], rows = [[1, "x"], [2, "y"]] }
        inputs = [{ from = "../in.txt", to = "query" }, "https://lab.example/db.fa?v=2"]
        stdin = "query"
        replace = { file = "query", token = "@B@", value = "{{b}}" }
        requirements = "other.GlueCEInfoTotalCPUs > 1"
        unsupported = ["a licence"]
    "#,
    );
    assert_eq!(inputs(&draft), ["https://lab.example/db.fa?v=2 -> db.fa", "../in.txt -> query"]);
    let action = action(&draft);
    assert_eq!((action.needs.app.as_deref(), action.executable.as_str()), (Some("blast/2"), ""));
    assert_eq!(
        (action.replacements.len(), draft.unsupported[0].message.as_str()),
        (1, "a licence")
    );

    refused("app = 'a'\ncommand = ['b']", "not both");
    refused("app = []", "no program to run");
    refused("command = ['b']\ninputs = { from = 'a' }", "a table with `from`, `to`");
    refused("command = ['b']\nfor_each.r = { columns = ['a'], rows = [[1, 2]] }", "needs 1 values");
}
