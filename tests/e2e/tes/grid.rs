//! A home without cores, two sites with real Podman, and real MinIO, on an island that the test's
//! thread has entered.

use std::fs;
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use super::{Client, allow_storage};
use crate::containers::Podman;
use crate::harness::{Lab, Node, Ran, eventually};
use crate::island::ADDRESS;

pub(super) const PROGRAMS: &str = "/opt/smartgrid-tes/bin";
/// Cromwell's and Snakemake's environment, which the sites' containers can read.
pub(super) const ENGINES: &str = "/opt/smartgrid-engines";
pub(super) const KEYS: [&str; 2] = ["the-key", "the-secret"];

/// It has one bucket, `lab`.
pub(super) struct Minio(Child);

impl Minio {
    pub(super) fn start(lab: &Lab) -> Self {
        let (data, address) = (lab.path("minio"), format!("{ADDRESS}:9000"));
        fs::create_dir_all(data.join("lab")).unwrap();
        let mut server = Command::new(format!("{PROGRAMS}/minio"));
        server
            .args(["server", "--address", &address])
            .arg(data)
            .env_clear()
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        server.envs(["MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"].into_iter().zip(KEYS));
        server.env("HOME", lab.path("home")).env("MINIO_UPDATE", "off").env("MINIO_BROWSER", "off");
        let minio = Self(server.spawn().unwrap());
        eventually("MinIO listens", || TcpStream::connect(&address).is_ok());
        eventually("it has its bucket", || minio.curl("", &[]).code == Some(0));
        minio
    }

    pub(super) fn endpoint() -> String {
        format!("http://{ADDRESS}:9000")
    }

    /// The section of a node's settings that leads here.
    pub(super) fn settings(secret: &str) -> String {
        let (endpoint, key) = (Self::endpoint(), KEYS[0]);
        format!(
            "\n[tes.s3]\nendpoint = {endpoint:?}\naccess_key_id = {key:?}\nsecret_access_key = {secret:?}\n"
        )
    }

    fn curl(&self, key: &str, arguments: &[&str]) -> Ran {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3"]);
        curl.args([
            "--user",
            &KEYS.join(":"),
            "--header",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        ]);
        Ran::of(curl.args(arguments).arg(format!("{}/lab/{key}", Self::endpoint())))
    }

    /// The key is percent-encoded, here and below.
    pub(super) fn get(&self, key: &str) -> Option<String> {
        Some(self.curl(key, &[])).filter(|ran| ran.code == Some(0)).map(|ran| ran.text())
    }

    pub(super) fn put(&self, key: &str, content: &str) {
        self.curl(key, &["--request", "PUT", "--data-raw", content]).ok();
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub(super) struct Grid {
    pub(super) ada: Client,
    _home: Node,
    /// `n1`, whose guests may reach MinIO. Those of the first site, `n0`, may not.
    pub(super) second: Node,
    pub(super) minio: Minio,
    pub(super) podman: Podman,
}

impl Grid {
    pub(super) fn new() -> Self {
        let podman = Podman::new();
        let (lab, first) = (&podman.lab, &podman.node);
        podman.island.enter();
        let mut second = lab.init("n1", &["--join", &first.invite(&[]), "--cores", "2"]);
        let containers = format!("\n[containers]\nimages = ['localhost/*']\n{}\n", podman.settings);
        second.configure("\n[containers]\n", &containers);
        Self::open_minio_to_guests(&second);
        second.start();

        let flags = ["--join", &first.invite(&[]), "--cores", "0", "--http", "127.0.0.1:0"];
        let mut home = lab.init("home", &flags);
        allow_storage(lab, &home);
        home.configure("\n[tes]\n", "\n[tes]\nwritable = ['s3://lab']\n");
        home.configure("\n[tes.s3]\n", &Minio::settings(KEYS[1]));
        home.start();
        home.until_it_sees(3);
        let (ada, minio) = (Client::of(&home, "ada"), Minio::start(lab));
        Self { ada, _home: home, second, minio, podman }
    }

    /// Lets both sites' tasks read the engines' environment, and reach MinIO.
    pub(super) fn for_snakemake(mut self) -> Self {
        Self::open_minio_to_guests(&self.podman.node);
        for site in [&mut self.podman.node, &mut self.second] {
            site.configure("\nreadable = [", &format!("\nreadable = [{ENGINES:?}, "));
            site.power_off();
            site.start();
        }
        self
    }

    fn open_minio_to_guests(site: &Node) {
        site.configure(
            "# guest_networks = [\"10.1.2.0/24\"]",
            &format!("guest_networks = ['{ADDRESS}']"),
        );
    }
}
