//! The option that is suggested after a task has failed.

use smartgrid_software::{Failure, hint};

use crate::user::User;

#[test]
fn only_an_environment_that_has_what_is_missing_is_suggested() {
    let mut user = User::new();
    user.shell(
        r#"site=.venv/lib/python3.12/site-packages
        mkdir -p $site/sklearn .venv/bin lib/src/mine ../bio/conda-meta ../bio/bin
        mkdir -p ../bio/lib/R/library/DESeq2 ../bio/lib/R/library/fromcran
        touch .venv/pyvenv.cfg $site/six.py ../bio/conda-meta/bioconductor-deseq2-1-0.json
        echo "$PWD/lib" >$site/mine.egg-link
        install /dev/null .venv/bin/python; install /dev/null ../bio/bin/bwa"#,
    );
    let bio = user.root.path().join("bio");
    user.set("PATH", bio.join("bin"));
    let bio = format!("--conda {}", bio.display());
    let (venv, bio) = (Some("--pip .venv"), Some(bio.as_str()));
    let cases = [
        ("Traceback\nModuleNotFoundError: No module named 'sklearn'\n", venv),
        ("/usr/bin/python3: No module named six", venv),
        ("No module named 'mine'", venv),
        ("No module named 'sklearn.gone'", None),
        ("No module named 'torch'", None),
        ("/usr/bin/env: ‘python’: No such file or directory", venv),
        ("./align.sh: line 3: bwa: command not found\nbye", bio),
        ("sh: 1: bwa: not found", bio),
        ("zsh: command not found: bwa", bio),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'bwa'", bio),
        ("Error in library(DESeq2) : there is no package called ‘DESeq2’", bio),
        ("there is no package called 'fromcran'", None),
        ("Segmentation fault", None),
    ];
    for (stderr, option) in cases {
        assert_eq!(hint(Failure::Stderr(stderr), &user.submitter).as_deref(), option, "{stderr}");
    }
    assert_eq!(hint(Failure::NoProgram("bwa"), &user.submitter).as_deref(), bio);
    assert_eq!(hint(Failure::NoProgram("./bwa"), &user.submitter), None);
}
