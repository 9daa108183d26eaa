//! Nodes in network namespaces: firewalls, relays, partitions and address families.

pub(crate) mod lan;
mod nat;

use rustix::process::Signal;

use self::lan::{Family, Inbound, Lan};
use crate::harness::{Node, eventually};
use crate::keepers::Campaign;

/// Sends a job with an input to a site, and checks that it ran there.
#[track_caller]
fn runs_at(home: &Node, site: &Node) {
    let script = "echo $SMARTGRID_SITE $(cat note)";
    let job = home.submit(&["--site", &site.name, "--input", "note", "--", "sh", "-c", script]);
    home.wait(&job);
    assert_eq!(home.run(&["logs", &job]).ok(), format!("{} hello\n", site.name));
}

fn lan(family: Family) -> Lan {
    let lan = Lan::new(family);
    lan.lab.write("note", "hello");
    lan
}

#[test]
#[ignore = "needs root"]
fn a_site_that_only_dials_out_sends_and_receives_jobs_and_the_other_needs_one_port() {
    let lan = lan(Family::V4);
    let hosts = [Inbound::OnePort, Inbound::Nothing].map(|inbound| lan.host(inbound));
    let open = hosts[0].listener("open", &["--cores", "1"]);
    let closed = hosts[1].dialler("closed", &["--join", &open.invite(&[]), "--cores", "1"]);
    runs_at(&closed, &open);
    runs_at(&open, &closed);
}

#[test]
#[ignore = "needs root"]
fn the_firewall_of_these_tests_does_drop_what_comes_in() {
    let lan = lan(Family::V4);
    let hosts = [Inbound::Nothing, Inbound::Nothing].map(|inbound| lan.host(inbound));
    let walled = hosts[0].listener("walled", &["--cores", "0"]);
    let join = ["init", "--name", "new", "--listen", "none", "--join", &walled.invite(&[])];
    let refused = hosts[1].lab.run(&join);
    assert!(refused.stderr.contains("cannot reach the inviter at 192.0.2.1:7411"), "{refused:?}");
}

#[test]
#[ignore = "needs root"]
fn two_sites_that_only_dial_out_exchange_100_megabytes_through_a_router() {
    const SIZE: usize = 100_000_000;
    let lan = lan(Family::V4);
    let hosts = [Inbound::OnePort, Inbound::Nothing, Inbound::Nothing].map(|it| lan.host(it));
    let router = hosts[0].listener("router", &["--cores", "0"]);
    let a = hosts[1].dialler("a", &["--join", &router.invite(&[]), "--cores", "1"]);
    let b = hosts[2].dialler("b", &["--join", &router.invite(&[]), "--cores", "1"]);
    let pattern: Vec<u8> = (0..250).collect();
    let original = lan.lab.write("data", pattern.repeat(SIZE / pattern.len()));
    let sum = std::process::Command::new("cksum").arg(original).output().unwrap().stdout;

    let job = a.submit(&["--site", "b", "--", "cksum", "data"]);
    a.wait(&job);
    let theirs = a.run(&["logs", &job]).ok();
    assert!(sum.starts_with(theirs.strip_suffix("data\n").unwrap().as_bytes()), "{theirs}");
    assert!(hosts[0].bytes_sent() > SIZE as u64);
    runs_at(&b, &a);
}

#[test]
#[ignore = "needs root"]
fn sites_that_only_dial_out_find_each_other_again_after_their_router_restarts() {
    let lan = lan(Family::V4);
    let hosts = [Inbound::OnePort, Inbound::Nothing, Inbound::Nothing].map(|it| lan.host(it));
    let mut router = hosts[0].listener("router", &["--cores", "0"]);
    let a = hosts[1].dialler("a", &["--join", &router.invite(&[]), "--cores", "0"]);
    let b = hosts[2].dialler("b", &["--join", &router.invite(&[]), "--cores", "1"]);
    runs_at(&a, &b);

    router.stop(Signal::KILL);
    a.until_it_sees(1);
    router.start();
    runs_at(&a, &b);
}

#[test]
#[ignore = "needs root"]
fn a_site_that_comes_back_before_its_old_connections_are_known_dead_is_answered_and_relayed() {
    let lan = lan(Family::V4);
    let open = lan.host(Inbound::OnePort);
    let hosts = [Inbound::Nothing; 3].map(|inbound| lan.host(inbound));
    let router = open.listener("router", &["--cores", "0"]);
    let home = hosts[0].dialler("home", &["--join", &router.invite(&[]), "--cores", "0"]);
    let mut site = hosts[1].dialler("site", &["--join", &router.invite(&[]), "--cores", "1"]);
    runs_at(&home, &site);

    lan.cut_off(&hosts[1..2]);
    site.stop(Signal::KILL);
    site.move_to(&hosts[2].lab);
    site.start();
    runs_at(&router, &site);
    runs_at(&home, &site);
}

#[test]
#[ignore = "needs root"]
fn hosts_with_only_ipv6_join_relay_and_run_jobs() {
    let lan = lan(Family::V6);
    let hosts = [Inbound::OnePort, Inbound::Nothing, Inbound::Nothing].map(|it| lan.host(it));
    let router = hosts[0].listener("router", &["--cores", "1"]);
    let a = hosts[1].dialler("a", &["--join", &router.invite(&[]), "--cores", "0"]);
    let b = hosts[2].dialler("b", &["--join", &router.invite(&[]), "--cores", "1"]);
    runs_at(&a, &router);
    runs_at(&a, &b);
}

#[test]
#[ignore = "needs root"]
fn a_site_is_reached_by_its_name_and_followed_when_the_name_moves() {
    let lan = lan(Family::V4);
    let hosts = [Inbound::OnePort, Inbound::OnePort, Inbound::Nothing].map(|it| lan.host(it));
    lan.set_names(&[("grid.test", &hosts[0])]);
    let mut named = hosts[0].listener("named", &["--advertise", "grid.test:7411", "--cores", "1"]);
    let home = hosts[2].dialler("home", &["--join", &named.invite(&[]), "--cores", "0"]);
    runs_at(&home, &named);

    named.power_off();
    lan.set_names(&[("grid.test", &hosts[1])]);
    named.move_to(&hosts[1].lab);
    named.start();
    runs_at(&home, &named);
}

#[test]
#[ignore = "needs root"]
fn both_halves_of_a_partition_keep_working_and_merge_when_it_heals() {
    let lan = lan(Family::V4);
    let hosts = [Inbound::OnePort; 4].map(|inbound| lan.host(inbound));
    let founder = hosts[0].listener("n0", &["--cores", "1"]);
    let [n1, n2, n3] = [1, 2, 3].map(|at| {
        hosts[at].listener(&format!("n{at}"), &["--join", &founder.invite(&[]), "--cores", "1"])
    });
    let all = [&founder, &n1, &n2, &n3];
    all.iter().for_each(|node| node.until_it_sees(4));
    let across = founder.submit(&["--site", "n2", "--", "sh", "-c", &lan.lab.gated("echo done")]);
    eventually("it runs", || lan.lab.board("started").len() == 1);

    lan.cut_off(&hosts[2..]);
    for (node, half) in all.iter().zip([["n0", "n1"], ["n0", "n1"], ["n2", "n3"], ["n2", "n3"]]) {
        eventually("each sees only its half", || node.sees() == half);
    }
    lan.lab.open_gate();
    runs_at(&founder, &n1);
    runs_at(&n3, &n2);
    let waiting = n3.submit(&["--site", "n1", "--", "true"]);

    lan.reconnect(&hosts[2..]);
    all.iter().for_each(|node| node.until_it_sees(4));
    n3.wait(&waiting);
    founder.wait(&across);
    assert_eq!(founder.run(&["logs", &across]).ok(), "done\n");
    assert_eq!(lan.lab.board("started").len(), 1);
    runs_at(&n1, &n3);
}

#[test]
#[ignore = "needs root"]
fn a_replicated_job_has_one_history_when_its_home_is_cut_off_and_comes_back() {
    let lan = lan(Family::V4);
    let hosts = [Inbound::OnePort; 5].map(|inbound| lan.host(inbound));
    let founder = hosts[0].listener("n0", &["--cores", "1"]);
    let [n1, n2, n3, n4] = [1, 2, 3, 4].map(|at| {
        hosts[at].listener(&format!("n{at}"), &["--join", &founder.invite(&[]), "--cores", "1"])
    });
    let nodes = [founder, n1, n2, n3, n4];
    nodes.iter().for_each(|node| node.until_it_sees(5));
    let campaign = Campaign::begin(&lan.lab, &nodes[0]);

    lan.cut_off(&hosts[..1]);
    campaign.resumes();
    eventually("the old home knows that it is one no more", || {
        nodes[0].json(&["status", &campaign.job])["custody"]["home"].is_null()
    });
    nodes[0].run(&["cancel", &campaign.job]).refuses(3, &["no home that this node can reach"]);
    lan.reconnect(&hosts[..1]);
    campaign.ends_alike_at(&nodes);
}
