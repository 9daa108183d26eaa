//! The real client, `py-tes`, against a home without cores and a site with real Podman.

use std::process::Command;

use super::allow_storage;
use crate::api::http::Caller;
use crate::containers::Podman;
use crate::files::in_repository;
use crate::harness::Ran;

#[test]
#[ignore = "needs root, Podman and py-tes"]
fn py_tes_creates_awaits_lists_and_cancels_tasks_that_run_at_another_site() {
    let podman = Podman::new();
    let Podman { lab, node: site, island, .. } = &podman;
    let flags = ["--join", &site.invite(&[]), "--cores", "0", "--http", "127.0.0.1:0"];
    let mut home = lab.init("home", &flags);
    allow_storage(lab, &home);
    home.start();
    home.until_it_sees(2);

    let (Caller { url, token }, entrance) = (Caller::user(&home, "ada"), island.entrance());
    let mut client = Command::new(&entrance[0]);
    client.args(&entrance[1..]).arg("python3").arg(in_repository("tests/python/tes_client.py"));
    client.current_dir(lab.path("work")).env("no_proxy", "*");
    Ran::of(client.env("TES_URL", url).env("TES_TOKEN", token)).ok();
    podman.until_nothing_is_left();
}
