//! Nodes with default settings, behind real address translation.

use std::time::Duration;

use super::lan::{Family, Inbound};
use super::{lan, runs_at};
use crate::harness::{Node, within};

#[track_caller]
fn until_seen(by: &Node, site: &Node, address: &str, is_relayed: bool) {
    within(Duration::from_secs(90), &format!("{} is at {address}", site.name), || {
        by.json(&["sites"]).as_array().unwrap().iter().any(|it| {
            it["name"] == site.name
                && it["state"] == "up"
                && it["addresses"][0].as_str().is_some_and(|it| it.starts_with(address))
                && it["relayed"] == is_relayed
                && it["twin"] == false
        })
    });
}

#[test]
#[ignore = "needs root"]
fn sites_behind_two_nats_meet_through_a_relay_and_neighbours_without_it() {
    const SIZE: u64 = 20_000_000;
    let lan = lan(Family::V4);
    let (public, nats) = (lan.host(Inbound::OnePort), [lan.nat(), lan.nat()]);
    let hosts = [0, 0, 1].map(|at| {
        let host = lan.host(Inbound::All);
        lan.carry(&host, Some(&nats[at]));
        host
    });
    let router = public.listener("router", &["--cores", "0"]);
    let [a, beside, far] = [(0, "a"), (1, "beside"), (2, "far")].map(|(at, name)| {
        hosts[at].listener(name, &["--join", &router.invite(&[]), "--cores", "1"])
    });
    for (by, site) in [(&a, &far), (&far, &a), (&far, &beside), (&a, &beside)] {
        until_seen(by, site, "192.168.1.", true);
    }
    runs_at(&a, &far);
    runs_at(&far, &beside);
    a.run(&["doctor"]).prints(&["members that relay for it: 1"]);

    lan.lab.write("data", vec![7; SIZE as usize]);
    let before = public.bytes_sent();
    a.run(&["run", "--site", "beside", "--", "cksum", "data"]).ok();
    assert!(public.bytes_sent() - before < SIZE / 2);
}

#[test]
#[ignore = "needs root"]
fn a_laptop_is_followed_behind_a_nat_and_out_again_while_its_task_runs() {
    let lan = lan(Family::V4);
    let [public, laptop, desktop] = [Inbound::All; 3].map(|it| lan.host(it));
    let nats = [lan.nat(), lan.nat()];
    lan.carry(&desktop, Some(&nats[0]));
    let router = public.listener("router", &["--cores", "0"]);
    let home = desktop.listener("home", &["--join", &router.invite(&[]), "--cores", "0"]);
    let site = laptop.listener("laptop", &["--join", &router.invite(&[]), "--cores", "2"]);
    until_seen(&home, &site, "192.0.2.2:", false);
    let job = home.submit(&["--", "sh", "-c", &lan.lab.gated("echo done")]);
    crate::harness::eventually("it runs", || lan.lab.board("started").len() == 1);

    lan.carry(&laptop, Some(&nats[1]));
    until_seen(&home, &site, "192.168.1.2:", true);
    runs_at(&home, &site);

    lan.carry(&laptop, None);
    until_seen(&home, &site, "192.0.2.2:", false);
    lan.lab.open_gate();
    home.wait(&job);
    assert_eq!(lan.lab.board("started").len(), 1);
    assert!(!router.log().contains("two places") && !home.log().contains("two places"));
}
