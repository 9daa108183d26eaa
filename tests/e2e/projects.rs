//! Projects, data, patterns and file times, from a home without cores to another site and back.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use crate::harness::{Lab, Node};

const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\n";

fn shell(home: &Node, options: &[&str], script: &str) -> crate::harness::Ran {
    home.run(&[&["run"], options, &["--", "sh", "-c", script]].concat())
}

fn set_time(path: &Path, nanos: u64) {
    File::open(path).unwrap().set_modified(UNIX_EPOCH + Duration::from_nanos(nanos)).unwrap();
}

fn read(lab: &Lab, name: &str) -> String {
    fs::read_to_string(lab.path("work").join(name)).unwrap()
}

fn stored_bytes(node: &Node) -> u64 {
    let caches = fs::read_dir(node.dir().join("files")).unwrap().flatten();
    let files = caches.flat_map(|cache| fs::read_dir(cache.path()).unwrap().flatten());
    files.map(|file| file.metadata().unwrap().len()).sum()
}

#[test]
fn a_project_travels_without_what_is_ignored_or_secret() {
    let lab = Lab::new();
    let [home, _site] = lab.community([0, 1]);
    lab.write(".gitignore", "\u{feff}*.log\r\nbuild/\r\n");
    lab.write(".smartgridignore", "notes\n!wanted.log\n");
    lab.write("src/.gitignore", "/local.py");
    for name in ["a.log", "wanted.log", "build/x", "notes", "src/local.py", "src/m/local.py"] {
        lab.write(name, "");
    }
    for name in [
        ".git/config",
        ".env",
        ".env.local",
        "prod.env",
        "secrets.yaml",
        ".docker/config.json",
        ".env.example",
        "v/pyvenv.cfg",
        ".aws/credentials",
    ] {
        lab.write(name, "");
    }
    lab.write("deploy_key", KEY);
    lab.write("keys.py", format!("MARK = {KEY:?}"));
    fs::write(lab.path("home/outside"), "far").unwrap();
    symlink("src/m", lab.path("work/near")).unwrap();
    symlink(lab.path("home/outside"), lab.path("work/far")).unwrap();

    let ran = shell(&home, &["--project", "."], "find . ! -type d | sort; readlink near; cat far");
    ran.says(
        0,
        &["not sending .env,", "not sending deploy_key,", "not sending v, which is an env"],
    );
    let listed = "./.env.example ./.gitignore ./.smartgridignore ./far ./keys.py ./near ./src/.gitignore \
                  ./src/m/local.py ./wanted.log src/m far";
    assert_eq!(ran.text().replace('\n', " "), listed);

    // What is named travels, and the same holds in any other directory.
    let named =
        shell(&home, &["--project", ".", "--input", ".env", "--input", ".git"], "ls .env .git/*");
    assert_eq!(named.ok(), ".env\n.git/config\n");
    home.run(&["run", "--project", ".", "--", "cat", "a.log"]).says(0, &["sending a.log"]);
    lab.write("src/id_rsa", KEY);
    assert_eq!(shell(&home, &["--input", "src"], "ls src").ok(), "local.py\nm\n");
}

#[test]
fn check_shows_what_would_travel() {
    let lab = Lab::new();
    for (name, size) in [("a.py", 10), ("big/one", 2048), ("big/two", 2048), (".env", 1)] {
        lab.write(name, vec![b'x'; size]);
    }
    let check = ["check", "--project", ".", "--data", "big", "--", "python3", "a.py"];
    lab.run(&check).prints(&["what travels: 3 files", "big/", "2 files", ".env", "a secret"]);
    let json = lab.run(&[&["--json"], &check[..]].concat()).ok();
    let travels = &serde_json::from_str::<serde_json::Value>(&json).unwrap()["travels"];
    assert_eq!((&travels["files"], &travels["bytes"]), (&json!(3), &json!(4106)));
    lab.run(&["check", "--input", ".", "--", "true"]).says(2, &["use --project ."]);
}

#[test]
fn file_times_survive_to_a_site_between_steps_and_home() {
    let lab = Lab::new();
    let [home, _one, _other] = lab.community([0, 1, 1]);
    for (name, nanos) in
        [("p/small", 1_500_000_000_123_456_789), ("input", 1_400_000_000_000_000_001)]
    {
        set_time(&lab.write(name, name), nanos);
    }
    set_time(&lab.write("p/large", vec![0; 100_000]), 1_300_000_000_000_000_002);
    lab.write(
        "job.toml",
        r#"
[steps.make]
project = "p"
inputs = ["input"]
script = "mkdir out; cp -p small large input out; touch -d @1200000000.5 out"
outputs = ["out"]
site = ["n1"]

[steps.copy]
after = ["make"]
script = "cp -rp make/out kept"
outputs = ["kept"]
site = ["n2"]
"#,
    );
    let job = home.submit(&["job.toml", "--wait"]);
    home.run(&["fetch", &job, "--to", "got"]).ok();
    let time = |name: &str| {
        let found = fs::metadata(lab.path("work/got/copy/kept").join(name)).unwrap();
        (found.mtime(), found.mtime_nsec())
    };
    assert_eq!(
        ["small", "input", "large", ""].map(time),
        [
            (1_500_000_000, 123_456_789),
            (1_400_000_000, 1),
            (1_300_000_000, 2),
            (1_200_000_000, 500_000_000)
        ]
    );
}

#[test]
fn run_brings_home_what_a_command_has_made_and_not_what_it_only_read() {
    let lab = Lab::new();
    let [home, _site] = lab.community([0, 1]);
    for name in ["read.csv", "changed.csv", "results/old", "logs/old"] {
        lab.write(name, "before");
    }
    lab.write(".gitignore", "logs/");
    let script = "cat read.csv > 'new[1].csv'; echo after > changed.csv; echo 1 > results/new; \
                  echo 2 > logs/new; mkdir -p a/b; echo 3 > a/b/deep.txt; echo 4 > .hidden.csv";
    let outputs = ["*.csv", "results", "logs", "**/*.txt"].map(|it| ["--output", it]);
    shell(&home, &[&["--project", "."], outputs.as_flattened()].concat(), script).ok();

    let fetched =
        home.run(&["fetch", "last", "--to", "../tmp/all"]).ok().replace("../tmp/all/", "");
    assert_eq!(fetched, "a/b/deep.txt\nchanged.csv\nlogs/new\nnew[1].csv\nresults/new\n");
    let here =
        ["changed.csv", "new[1].csv", "results/old", "logs/old", "results/new", "a/b/deep.txt"];
    assert_eq!(
        here.map(|it| read(&lab, it)),
        ["after\n", "before", "before", "before", "1\n", "3\n"]
    );
    assert_eq!(read(&lab, "_earlier/1/changed.csv"), "before");

    // What an earlier run has left is just replaced, also on another file system.
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    symlink(elsewhere.path(), lab.path("work/far")).unwrap();
    for text in ["first", "second"] {
        shell(&home, &["--output", "far/x"], &format!("mkdir far; printf {text} > far/x")).ok();
        assert_eq!(fs::read_to_string(elsewhere.path().join("x")).unwrap(), text);
    }
    assert!(!lab.path("work/_earlier/2").exists());

    shell(&home, &["--output", "x[1]"], "echo named > 'x[1]'; echo matched > x1").ok();
    assert!(lab.path("work/x[1]").exists() && !lab.path("work/x1").exists());
    shell(&home, &["--output", "*.bam"], "true").says(1, &["*.bam matches no file"]);
    let only_read = shell(&home, &["--input", "read.csv", "--output", "*.csv"], "true");
    only_read.says(1, &["*.csv matches only what it was given"]);
    let sweep = shell(&home, &["--project", ".", "--array", "1-2", "--output", "read.csv"], "true");
    sweep.says(1, &["read.csv is missing"]);
}

#[test]
fn a_program_and_a_standard_input_can_lie_in_a_project_elsewhere() {
    let lab = Lab::new();
    let [home] = lab.community([1]);
    lab.write("p/go.sh", "#!/bin/sh\ncat - \"$1\"");
    lab.write("p/in", "in ");
    lab.write("p/name", "the project's");
    lab.write("name", "the current directory's");
    lab.write("job.toml", "project = 'p'\ncommand = ['./go.sh', 'name']\nstdin = 'in'");
    let job = home.submit(&["job.toml", "--wait"]);
    assert_eq!(home.run(&["logs", &job]).ok(), "in the project's");
    home.run(&["run", "--project", "nowhere", "--", "true"]).refuses(2, &["nowhere"]);
}

#[test]
fn a_large_directory_is_an_input_and_an_output_and_an_edit_sends_little() {
    const FILES: usize = 12_000;
    let lab = Lab::new();
    let [home, site] = lab.community([0, 1]);
    for number in 0..FILES {
        lab.write(&format!("many/{}/{number}", number % 7), format!("{number:1000}"));
    }
    lab.write("many/large", vec![1; 1 << 20]);
    lab.write(
        "job.toml",
        r#"
[steps.copy]
inputs = ["many"]
script = "mv many out"
outputs = ["out"]

[steps.count]
after = ["copy"]
script = "find copy/out -type f | wc -l"
"#,
    );
    let job = home.submit(&["job.toml", "--wait"]);
    assert_eq!(home.run(&["logs", &job, "--step", "count"]).ok().trim(), (FILES + 1).to_string());
    home.run(&["fetch", &job, "--to", "got"]).ok();
    let diff = std::process::Command::new("diff")
        .args(["-r", "many", "got/copy/out"])
        .current_dir(lab.path("work"))
        .status();
    assert!(diff.unwrap().success());

    let before = [&home, &site].map(stored_bytes);
    lab.write("many/3/3", "edited");
    assert_eq!(shell(&home, &["--data", "many"], "cat many/3/3").ok(), "edited");
    for (node, before) in [&home, &site].into_iter().zip(before) {
        let added = stored_bytes(node) - before;
        assert!(added < 1 << 20, "{} has stored {added} more bytes", node.name);
    }

    lab.write(
        "job.toml",
        read(&lab, "job.toml") + "for_each = { file = { files = 'copy/out/*' } }",
    );
    let ran = home.run(&["submit", "job.toml", "--wait"]);
    ran.says(1, &["copy/out is handed on only as a whole"]);
}

#[test]
fn data_is_read_only_and_is_no_part_of_a_project_or_of_a_patterns_matches() {
    let lab = Lab::new();
    let [home, _site] = lab.community([0, 2]);
    for name in ["ref/genome/chr1.fa", "ref/notes", "one.fa", "each/1.fa", "each/2.fa"] {
        fs::set_permissions(lab.write(name, name), PermissionsExt::from_mode(0o644)).unwrap();
    }
    symlink("ref", lab.path("work/link")).unwrap();
    let linked = "mkdir idx; ln -s ../link/genome/chr1.fa idx; cat idx/* link/notes > idx/made";
    shell(&home, &["--project", ".", "--data", "link/genome", "--output", "idx"], linked).ok();
    assert_eq!(read(&lab, "idx/made"), "ref/genome/chr1.faref/notes");
    assert!(!lab.path("work/idx/chr1.fa").exists());

    let script = "[ $(ls each) = {{task}}.fa ] || exit 1; for f in ref/genome/chr1.fa one.fa each/{{task}}.fa; do \
                  ! (chmod +w $f; echo x >> $f) 2>/dev/null && cat $f || exit 1; done > made.fa; cat ref/notes";
    let data = ["ref/genome", "one.fa", "each/{{task}}.fa"].map(|it| ["--data", it]);
    let options =
        [&["--array", "1-2", "--project", ".", "--output", "**/*.fa"], data.as_flattened()];
    assert_eq!(shell(&home, &options.concat(), script).ok(), "ref/notesref/notes");
    let fetched = home.run(&["fetch", "last", "--to", "got"]).ok();
    assert_eq!(fetched, "got/1/made.fa\ngot/2/made.fa\ngot/results.csv\n");
    assert_eq!(read(&lab, "2/made.fa"), "ref/genome/chr1.faone.faeach/2.fa");
}
