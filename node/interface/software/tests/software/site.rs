//! A site with no network and no Python, whose tasks run as `nobody`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use smartgrid_software::Bundle;

use crate::user::stdout;

const PROGRAMS: &str = "basename bash cat cp dirname env grep head ls mkdir rm sed sh tr uname";

pub(crate) struct Site {
    root: tempfile::TempDir,
    variables: Vec<String>,
}

impl Site {
    pub(crate) fn install(bundle: &Bundle) -> Self {
        let root = tempfile::tempdir().unwrap();
        fs::set_permissions(root.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let as_root = |script: &str| {
            let mut command = Command::new("sh");
            stdout(command.current_dir(&root).args(["-ec", script, "sh"]).arg(&bundle.directory))
        };
        as_root(&format!(
            r#"mkdir bin prefix home; cp -a "$1" vanishing; chown -R nobody prefix home vanishing
            for name in {PROGRAMS}; do ln -s "$(command -v $name)" bin; done"#
        ));
        let mut variables = Vec::new();
        let path = root.path().display().to_string();
        stdout(confined(&path).args([
            "sh",
            "-ec",
            r#"cd ../vanishing; ./install "$0/prefix""#,
            &path,
        ]));
        as_root("rm -rf vanishing home; mkdir -m 777 home; chown -R root prefix");
        assert_eq!(as_root(r#"grep -rlF "$PWD/vanishing" prefix || true"#), "");
        let records = fs::read_to_string(root.path().join("prefix/smartgrid.env")).unwrap();
        for record in records.split_terminator('\0') {
            let rest =
                if record.starts_with("PATH=") { format!(":{path}/bin") } else { String::new() };
            variables.push(format!("{record}{rest}"));
        }
        Self { root, variables }
    }

    pub(crate) fn run(&self, script: &str) -> String {
        let mut command = confined(self.root.path().to_str().unwrap());
        stdout(command.args(&self.variables).args(["sh", "-ec", script]))
    }

    pub(crate) fn python(&self, code: &str) -> String {
        self.run(&format!("python -c {}", shlex::try_quote(code).unwrap()))
    }
}

/// Ends in `env`, so variables and a program can follow.
fn confined(root: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--net", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]);
    command.args(["env", "-i", &format!("PATH={root}/bin"), &format!("HOME={root}/home")]);
    command.arg(format!("TMPDIR={root}/home")).current_dir(format!("{root}/home"));
    command
}
