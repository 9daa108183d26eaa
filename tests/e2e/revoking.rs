//! Putting a site out.

use std::fs;

use rustix::process::Signal;

use crate::harness::{Lab, Node, Ran, eventually};

fn until_revoked_at(node: &Node, name: &str) {
    eventually(&format!("{} knows that {name} is revoked", node.name), || {
        let sites = node.json(&["sites"]);
        sites.as_array().unwrap().iter().all(|it| it["name"] != name || it["state"] == "revoked")
    });
}

#[test]
fn a_revoked_site_gets_nothing_even_from_a_member_that_was_down_at_the_time() {
    let lab = Lab::new();
    let [mut founder, mut member, outcast] = lab.community([0, 1, 0]);
    let running = outcast.submit(&["--", "sh", "-c", &lab.gated("true")]);
    eventually("it runs", || lab.board("started").len() == 1);
    member.stop(Signal::KILL);
    founder.run(&["revoke", "n2"]).says(0, &["is revoked"]);
    founder.stop(Signal::KILL);
    founder.start();
    member.start();
    until_revoked_at(&member, "n2");

    // The member's only core is free again, and not for the outcast.
    outcast.submit(&["--", "sh", "-c", &lab.gated("true")]);
    let job = founder.submit(&["--wait", "--", "true"]);
    outcast.run(&["status", &job]).says(3, &[]);
    assert_eq!(lab.board("started").len(), 1);
    assert_ne!(outcast.json(&["status", &running])["state"], "succeeded");

    founder.run(&["revoke", "n2"]).refuses(2, &["revoked already"]);
    let successor = lab.run(&[
        "--dir",
        "anew",
        "init",
        "--name",
        "n2",
        "--listen",
        "none",
        "--join",
        &founder.invite(&[]),
    ]);
    successor.ok();
}

#[test]
fn the_tasks_at_a_revoked_site_run_elsewhere_without_a_grace_period() {
    let lab = Lab::new();
    let mut home = lab.init("home", &["--cores", "0"]);
    home.configure("# grace = \"60s\"", "grace = \"1d\"");
    home.start();
    let _outcast = home.admit("n1", &["--cores", "1"]);
    let job = home.submit(&["--", "sh", "-c", &lab.gated("true")]);
    eventually("it runs", || lab.board("started").len() == 1);
    home.run(&["revoke", "n1"]).ok();
    lab.open_gate();
    let _heir = home.admit("successor", &["--cores", "1"]);
    home.wait(&job);
    assert_eq!(home.sites_of(&job), ["successor"]);
}

#[test]
fn the_root_key_can_stay_offline_and_is_needed_only_against_the_founder() {
    let lab = Lab::new();
    let founder = lab.init("founder", &["--cores", "0"]);
    fs::rename(founder.dir().join("root.key"), lab.path("work/safe.key")).unwrap();
    let mut founder = founder;
    founder.start();
    let deputy = lab.found("deputy", &["--cores", "0", "--join", &founder.invite(&["--delegate"])]);
    let [kept, dropped] = ["kept", "dropped"].map(|name| deputy.admit(name, &["--cores", "0"]));
    [&founder, &deputy, &kept, &dropped].iter().for_each(|node| node.until_it_sees(4));

    kept.run(&["revoke", "dropped"]).refuses(2, &["at the site that invited it"]);
    deputy.run(&["revoke", "founder"]).refuses(2, &["--root-key"]);
    deputy.run(&["revoke", "deputy"]).refuses(2, &["this very site"]);
    deputy.run(&["revoke", "nobody"]).refuses(2, &["no known member"]);
    let not_the_root = kept.dir().join("node.key");
    kept.run(&["revoke", "founder", "--root-key", not_the_root.to_str().unwrap()])
        .says(2, &["cannot be revoked"]);

    deputy.run(&["revoke", "dropped"]).ok();
    until_revoked_at(&founder, "dropped");
    kept.run(&["revoke", "founder", "--root-key", "safe.key"]).says(0, &["and stay: deputy, kept"]);
    until_revoked_at(&deputy, "founder");
    let newcomer = deputy.admit("newcomer", &["--cores", "1"]);
    kept.run(&["run", "--", "true"]).ok();
    eventually("it knows the members alone", || newcomer.sees() == ["deputy", "kept", "newcomer"]);
}

#[test]
fn those_whom_an_inviter_let_in_can_be_sent_after_it() {
    let lab = Lab::new();
    let [founder] = &lab.community([0]);
    let deputy = lab.found("deputy", &["--cores", "0", "--join", &founder.invite(&["--delegate"])]);
    let _invitee = deputy.admit("invitee", &["--cores", "0"]);
    founder.until_it_sees(3);
    founder.run(&["revoke", "deputy"]).says(0, &["stay: invitee"]);
    founder.run(&["revoke", "deputy", "--with-invitees"]).says(0, &["go with it: invitee"]);
    assert_eq!(founder.sees(), ["n0"]);
}

fn join(lab: &Lab, name: &str, invite: &str) -> Ran {
    lab.run(&["--dir", "anew", "init", "--name", name, "--listen", "none", "--join", invite])
}

#[test]
fn a_revoked_site_cannot_come_back_with_its_invite_wherever_it_was_revoked() {
    let lab = Lab::new();
    let [founder] = &lab.community([0]);
    let deputy = lab.found("deputy", &["--cores", "0", "--join", &founder.invite(&["--delegate"])]);
    let [near, far] = [founder, &deputy].map(|inviter| inviter.invite(&["--uses", "5"]));
    let _sites = [("near", &near), ("kept", &near), ("far", &far)]
        .map(|(name, invite)| lab.found(name, &["--cores", "0", "--join", invite]));
    founder.until_it_sees(5);

    founder.run(&["revoke", "near"]).says(0, &["is withdrawn", "joined with it, and stay: kept"]);
    join(&lab, "near", &near).refuses(2, &["withdrawn"]);
    founder.run(&["revoke", "far"]).says(0, &["deputy invited it"]);
    eventually("its inviter has heard", || deputy.json(&["invite", "--list"])[0].is_null());
    join(&lab, "far", &far).refuses(2, &["withdrawn"]);
}

#[test]
fn invites_are_listed_and_withdrawn() {
    let lab = Lab::new();
    let [mut founder] = lab.community([0]);
    let (made, other) = (founder.json(&["invite", "--uses", "3"]), founder.invite(&[]));
    let [id, invite] = ["id", "invite"].map(|field| made[field].as_str().unwrap());
    let _member = lab.found("member", &["--cores", "0", "--join", invite]);
    founder.until_it_sees(2);
    let listed = &founder.json(&["invite", "--list"])[0];
    assert!(listed["id"] == id && listed["uses_left"] == 2, "{listed}");
    founder.run(&["invite", "--list"]).prints(&[id, "member"]);

    founder.run(&["invite", "--revoke", "member"]).refuses(2, &["smartgrid revoke"]);
    founder.run(&["invite", "--revoke", id]).says(0, &["and stay: member"]);
    founder.run(&["invite", "--revoke", id]).refuses(2, &["--list"]);
    founder.run(&["invite", "--revoke", &other]).ok();
    founder.stop(Signal::KILL);
    founder.start();
    for invite in [invite, &other] {
        join(&lab, "late", invite).refuses(2, &["withdrawn"]);
    }
    founder.until_it_sees(2);
}
