//! `deploy`, with real sshd on hosts in network namespaces.

use std::fs;
use std::os::unix::fs::chown;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{Lab, Ran, eventually};
use crate::reach::lan::{Family, Host, Inbound, Lan};

const USER: u32 = 54_321;

/// A host at which `ada` can log in. All that runs there ends with it.
struct Workstation {
    sshd: Child,
    home: PathBuf,
    temporary: PathBuf,
    host: Host,
}

impl Workstation {
    fn new(lan: &Lan, name: &str, shell: &str) -> Self {
        let (host, root) = (lan.host(Inbound::All), lan.lab.path(name));
        let (home, temporary) = (root.join("home"), root.join("tmp"));
        for directory in [&home, &temporary] {
            fs::create_dir_all(directory).unwrap();
            chown(directory, Some(USER), Some(USER)).unwrap();
        }
        fs::write(home.join(".tcshrc"), "echo Welcome to the lab\n").unwrap();
        let users = fs::read_to_string("/etc/passwd").unwrap();
        let users = format!("{users}ada:*:{USER}:{USER}::{}:{shell}\n", home.display());
        fs::write(root.join("passwd"), users).unwrap();
        let script = r#"mount --bind "$0/passwd" /etc/passwd && mount --bind "$0/tmp" /var/tmp &&
            mount -t tmpfs none /run && mkdir -m 755 /run/sshd && exec /usr/sbin/sshd -D -f /dev/null \
            -h "$0/../key" -o "AuthorizedKeysFile=$0/../key.pub" -o StrictModes=no"#;
        let mut sshd = Command::new("nsenter");
        sshd.arg(host.namespace_option()).args([
            "unshare",
            "--pid",
            "--kill-child",
            "--mount-proc",
        ]);
        let sshd = sshd.args(["sh", "-c", script]).arg(&root).stdin(Stdio::null()).spawn().unwrap();
        eventually("sshd listens", || {
            host.inside(|| std::net::TcpStream::connect("127.0.0.1:22").is_ok())
        });
        Self { sshd, home, temporary, host }
    }

    fn node(&self) -> PathBuf {
        self.home.join(".local/share/smartgrid")
    }
}

impl Drop for Workstation {
    fn drop(&mut self) {
        self.sshd.kill().ok();
        self.sshd.wait().ok();
    }
}

/// The host's commands, with an ssh that is set up for the workstations.
fn with_ssh(lab: &Lab, hosts: &[(&str, &str)]) -> Lab {
    let aliases =
        String::from_iter(hosts.iter().map(|(name, ip)| format!("Host {name}\nHostName {ip}\n")));
    let key = lab.path("key");
    let all = "User ada\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nBatchMode yes";
    fs::write(
        lab.path("ssh_config"),
        format!("{aliases}Host *\nIdentityFile {}\n{all}\n", key.display()),
    )
    .unwrap();
    let script = format!(
        "mount --bind {} /etc/ssh/ssh_config && exec \"$@\"",
        lab.path("ssh_config").display()
    );
    lab.and_through(["sh", "-c", &script, "sh"])
}

fn outcomes(ran: &Ran) -> Value {
    let reports: Vec<Value> =
        serde_json::from_slice(ran.text().as_bytes()).unwrap_or_else(|_| panic!("{ran:?}"));
    println!("{reports:?}");
    reports.iter().map(|it| it["outcome"].clone()).collect()
}

#[test]
#[ignore = "needs root and sshd"]
fn a_lab_is_deployed_upgraded_and_removed_whatever_one_host_does() {
    let lan = Lan::new(Family::V4);
    let key = lan.lab.path("key");
    Ran::of(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(key)).ok();
    let [own, dead] = [Inbound::All; 2].map(|it| lan.host(it));
    let [ws1, ws2] = [("ws1", "/bin/bash"), ("ws2", "/bin/tcsh")]
        .map(|(name, shell)| Workstation::new(&lan, name, shell));
    let _port_in_use = ws2.host.inside(|| std::net::TcpListener::bind("0.0.0.0:7411").unwrap());
    let lab =
        with_ssh(&own.lab, &[("dead", &dead.ip), ("ws1", &ws1.host.ip), ("ws2", &ws2.host.ip)]);
    let home = lab.found("home", &["--listen", "0.0.0.0:7411", "--cores", "0"]);
    let deploy = |words: &[&str]| home.run(&[&["deploy", "--json"], words].concat());

    let first = deploy(&["dead", "ws1", "ws2", "--group", "lab", "--", "--cores", "1"]);
    first.says(1, &["1 of 3 host(s) failed"]);
    assert_eq!(outcomes(&first), json!(["failed", "joined", "joined"]), "{first:?}");
    assert!(first.text().contains("Connection refused"));
    assert_eq!(home.json(&["invite", "--list"]), json!([]));
    home.run(&["sites", "--groups"]).prints(&["3 of 3"]);
    assert_eq!(home.run(&["run", "--site", "ws2", "--", "id", "-u"]).ok(), format!("{USER}\n"));

    // As if ws1 had another release. Its task outlasts the upgrade, and holds the removal up.
    let job = home.submit(&["--site", "ws1", "--", "sh", "-c", "echo begun; sleep 25; echo ended"]);
    eventually("it runs", || home.run(&["logs", &job]).text() == "begun\n");
    let program = ws1.node().join("bin/smartgrid");
    fs::remove_file(&program).unwrap();
    fs::write(&program, "another").unwrap();
    assert_eq!(outcomes(&deploy(&["ws1", "ws2"])), json!(["upgraded", "up to date"]));

    assert_eq!(outcomes(&deploy(&["--remove", "ws1", "ws2"])), json!(["removed", "removed"]));
    assert_eq!(home.run(&["logs", &job]).ok(), "begun\nended\n");
    assert_eq!(home.sees(), ["home"]);
    for host in [&ws1, &ws2] {
        assert!(!host.node().exists() && !host.home.join(".local/bin/smartgrid").is_symlink());
        assert_eq!(fs::read_dir(&host.temporary).unwrap().count(), 0);
    }
    eventually("nothing runs as ada", || {
        Ran::of(Command::new("ps").args(["-o", "args=", "-u", &USER.to_string()])).text().is_empty()
    });
    assert_eq!(outcomes(&deploy(&["--remove", "ws1"])), json!(["has no node"]));
    assert_eq!(outcomes(&deploy(&["ws1"])), json!(["joined"]));
}
