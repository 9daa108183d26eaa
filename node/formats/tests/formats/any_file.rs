//! What holds whatever the format: encodings, limits, and files that are no job at all.

use smartgrid_formats::MAX_FILE_BYTES;

use crate::{FULL_JSDL, FULL_TOML, accepted, read_job, refused};

#[test]
fn encodings_and_line_ends_change_nothing() {
    for clean in [FULL_TOML, FULL_JSDL] {
        let marked = format!("\u{feff}{clean}");
        let utf16 =
            |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
        let variants: [Vec<u8>; 5] = [
            clean.replace('\n', "\r\n").into(),
            clean.replace('\n', "\r").into(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            marked.into(),
        ];
        for variant in variants {
            assert_eq!(accepted(variant), accepted(clean));
        }
        let latin1: Vec<u8> = clean.chars().map(|c| u8::try_from(c).unwrap()).collect();
        for unmarked in [latin1, utf16(clean, u16::to_le_bytes)] {
            refused(unmarked, "save as UTF-8");
        }
    }
}

#[test]
fn a_file_of_another_kind_is_called_by_its_name() {
    for (file, expected) in [
        ("", "job: the file is empty"),
        ("\u{feff} \r\n", "empty"),
        ("\x7fELF\x02\x01\x01\0\0", "binary data"),
        ("{\n  \"command\": [\"a=b\"]\n}", "other JSON"),
        ("# A job\ncommand: [ls]", "YAML"),
        ("#!/bin/sh\ncommand=ls\n$command", "a script"),
        ("#SBATCH -n 4\nsrun a", "begin it with a line such as #!/bin/bash"),
        ("#!/bin/sh\n#PBS -l nodes=1\na", "another batch system"),
        ("executable = a.sh\narguments = $(Process)\nqueue 3", "an HTCondor submit file"),
        ("Universe = vanilla\nExecutable = \"a\"\nQueue", "an HTCondor submit file"),
        ("export A=1\n./run", "a shell script"),
        ("```toml\ncommand = ['ls']\n```", "Markdown"),
    ] {
        refused(file, expected);
    }
}

#[test]
fn a_slip_in_a_job_file_is_not_taken_for_another_kind() {
    refused("name: census\ncommand = ['ls']", "job:1:");
    refused("command ['ls']", "job:1:");
    refused("script = '''\n#SBATCH -n 4\n'''\ncores = 0", "job:4:1:");
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let padded = |size| FULL_TOML.to_owned() + &" ".repeat(size - FULL_TOML.len());
    accepted(padded(MAX_FILE_BYTES));
    refused(padded(MAX_FILE_BYTES + 1), "limit of 4 MiB");
    refused("<a>".repeat(100_000), "job:1:193: the file is past the limit of 64 levels");
    refused(format!("a = {}", "[".repeat(100_000)), "limit of 64 levels");
    refused(format!("{}a = 1", "a.".repeat(100_000)), "limit of 64 levels");
    for table in ["x = [{}, {}]\n", "a.b.c = 1\n", "[a.b]\n"] {
        refused(table.repeat(100_001), "limit of 200000 tables");
    }
    let many = |name: &str| (0..1000).map(|n| format!(" {name}{n}='x'")).collect::<String>();
    refused(format!("<a{}/>", many("b")), "64 attributes");
    refused(format!("<a{}/>", many("xmlns:b")), "64 namespaces");
}

#[test]
fn brackets_and_dotted_keys_count_towards_one_depth() {
    let labels: String = (0..100).map(|n| format!("require.v{n} = 1.5\n")).collect();
    accepted(format!("{labels}command = ['sum', {}]", "1.5, ".repeat(100)));
    let key = "a.".repeat(60) + "a";
    refused(
        format!("{key} = {}1{}", format!("{{ {key} = ").repeat(60), "}".repeat(60)),
        "64 levels",
    );
}

/// Either outcome must be fit to use: a valid job, or a message that is safe to print.
fn assert_sound(file: &[u8]) {
    let diagnostics = match read_job(file) {
        Ok(mut draft) => {
            draft
                .job
                .steps
                .iter_mut()
                .flat_map(|step| step.action_mut())
                .for_each(|it| it.stdin = None);
            assert_eq!(smartgrid_proto::Plan::new(draft.job).err(), None);
            [draft.warnings, draft.unsupported].concat()
        }
        Err(error) => vec![error],
    };
    for rendered in diagnostics.iter().map(|diagnostic| diagnostic.render("job")) {
        assert!(!rendered.contains(|c: char| c.is_control() && c != '\n'), "{rendered:?}");
    }
}

#[test]
fn a_truncated_file_is_read_or_refused_cleanly() {
    for file in [FULL_TOML, FULL_JSDL].map(str::as_bytes) {
        (0..file.len()).for_each(|end| assert_sound(&file[..end]));
    }
}

#[test]
fn a_mutated_file_is_read_or_refused_cleanly() {
    let pieces = [
        "0", "-1", "1e999", "{{", "}}", "é", "\x1b", "\n", "../", "/", "\"", "&#0;", "%00", "#!",
        "<a/>",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for clean in [FULL_TOML, FULL_JSDL].map(str::as_bytes) {
        for _ in 0..2000 {
            let mut file = clean.to_vec();
            for _ in 0..random.usize(1..=3) {
                let start = random.usize(..file.len());
                let end = file.len().min(start + random.usize(..4));
                let piece = match random.u8(..3) {
                    0 => vec![random.u8(..)],
                    1 => random.choice(pieces).unwrap().into(),
                    _ => clean
                        .iter()
                        .skip(random.usize(..clean.len()))
                        .take(random.usize(..40))
                        .copied()
                        .collect(),
                };
                file.splice(start..end, piece);
            }
            assert_sound(&file);
        }
    }
}
