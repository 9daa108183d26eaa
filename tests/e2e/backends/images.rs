//! Apptainer's images, from a real registry.

use std::process::{Child, Command, Stdio};

use super::beside;
use crate::cluster;
use crate::containers::busybox;
use crate::harness::{Lab, Node, Ran, eventually};

const IMAGE: &str = "localhost:5000/tiny:1";

struct Registry(Child);

impl Registry {
    fn with_the_image(lab: &Lab) -> Self {
        let (store, made) = (
            lab.path("registry"),
            rcgen::generate_simple_self_signed(["localhost".into()]).unwrap(),
        );
        let (certificate, key) = (
            lab.write("ca.pem", made.cert.pem()),
            lab.write("key.pem", made.key_pair.serialize_pem()),
        );
        let tls = format!("{{certificate: {certificate:?}, key: {key:?}}}");
        let settings = format!(
            "version: 0.1\nhttp: {{addr: '127.0.0.1:5000', tls: {tls}}}\nstorage: {{filesystem: {{rootdirectory: {store:?}}}}}"
        );
        let mut serve = Command::new("docker-registry");
        serve.arg("serve").arg(lab.write("registry.yml", settings)).stderr(Stdio::null());
        let registry = Self(serve.stdout(Stdio::null()).spawn().unwrap());
        eventually("it listens", || std::net::TcpStream::connect("127.0.0.1:5000").is_ok());
        let script = format!(
            r#"podman="podman --root $0.store --runroot $0.run --storage-driver vfs --events-backend none"
            tar -C "$0" -c . | $podman import - {IMAGE} && $podman push --tls-verify=false {IMAGE}"#
        );
        Ran::of(Command::new("sh").args(["-c", &script]).arg(busybox(lab.path("image")))).ok();
        registry
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn is_pulled_once(lab: &Lab, mut node: Node) {
    let registry = Registry::with_the_image(lab);
    let trust = format!(
        "PATH=$PATH:/opt/smartgrid-conda/bin SSL_CERT_FILE={}",
        lab.path("work/ca.pem").display()
    );
    let script = format!(
        r#"echo $(uname -n) $2 >> $0; {trust} exec /opt/smartgrid-conda/bin/apptainer "$@""#
    );
    let calls = lab.path("board/calls");
    // Not every machine opens FUSE to all its users.
    let lines = format!(
        "runtime = 'apptainer'\noptions = ['--unsquash']\nimages = ['localhost:5000/*']\ncommand = ['sh', '-c', {script:?}, {calls:?}]"
    );
    node.configure("\n[containers]\n", &format!("\n[containers]\n{lines}\n"));
    node.start();
    let run = |image: &str, flags: &[&str]| {
        node.run(
            &[&["run", "--image", image, "--memory", "64M"], flags, &["--", "echo", "hi"]].concat(),
        )
    };
    assert_eq!(run(IMAGE, &["--array", "1-4"]).ok(), "hi\n".repeat(4));
    let pulls = || Vec::from_iter(lab.board("calls").into_iter().filter(|it| it.ends_with("pull")));
    assert_eq!(pulls(), ["localhost pull"]);
    run("localhost:5000/tiny:2", &[]).says(127, &["is not at this site"]);
    drop(registry);
    assert_eq!(run(IMAGE, &[]).ok(), "hi\n");
    assert_eq!(pulls(), ["localhost pull"; 2]);
}

#[test]
#[ignore = "needs root, Slurm, Apptainer and a registry"]
fn an_image_is_pulled_once_by_the_node_and_never_by_a_compute_machine() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        is_pulled_once(&lab, cluster::site(&lab, "site", "slurm", &[]));
        let lab = Lab::new();
        is_pulled_once(&lab, lab.init("local", &["--cores", "2"]));
    });
}
