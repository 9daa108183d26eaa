//! The event stream.

use std::io::BufRead;

use rustix::process::Signal;
use serde_json::Value;

use super::http::{Caller, serving, url_of};
use crate::harness::Lab;

struct Listener {
    lines: Box<dyn Iterator<Item = String>>,
    last_id: String,
}

impl Listener {
    fn new(caller: &Caller, path: &str, headers: &[(&str, &str)]) -> Self {
        let lines = caller.stream(path, headers).lines().map(Result::unwrap);
        Self { lines: Box::new(lines), last_id: String::new() }
    }

    fn next(&mut self) -> (String, Value) {
        let [id, kind, data, _] = ["id: ", "event: ", "data: ", ""]
            .map(|field| self.lines.next().unwrap().strip_prefix(field).unwrap().to_owned());
        self.last_id = id;
        (kind, serde_json::from_str(&data).unwrap())
    }

    /// The events of one kind, up to the first that is as wanted.
    fn until(&mut self, kind: &str, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut all = Vec::new();
        while !all.last().is_some_and(&is_wanted) {
            let (this_kind, data) = self.next();
            assert_ne!(this_kind, "reset");
            all.extend((this_kind == kind).then_some(data));
        }
        all
    }
}

#[test]
fn a_user_hears_of_their_own_jobs_and_a_sweep_does_not_flood_them() {
    let lab = Lab::new();
    let home = serving(&lab, 2);
    let alice = Caller::user(&home, "alice");
    let mut hers = Listener::new(&alice, "/events", &[]);
    let mut operators = Listener::new(&Caller::operator(&home), "/events", &[]);

    home.submit(&["--array", "1-500", "--", "true"]);
    let events = operators.until("job", |job| job["ended"] == true);
    assert!(events.len() < 500, "{} events", events.len());
    assert_eq!(events.last().unwrap()["tasks"]["succeeded"], 500);

    let job = alice.submit("hers", "true");
    assert!(hers.until("job", |job| job["ended"] == true).iter().all(|it| it["id"] == job));
}

#[test]
fn sites_are_sent_at_first_and_as_they_change() {
    let lab = Lab::new();
    let home = serving(&lab, 1);
    let mut listener = Listener::new(&Caller::user(&home, "alice"), "/events", &[]);
    let (kind, sites) = listener.next();
    assert_eq!((kind.as_str(), &sites[0]["name"]), ("sites", &"home".into()));

    home.run(&["drain"]).ok();
    listener.until("site", |site| site["closed"] == "drained");
    let _other = home.admit("other", &["--cores", "0"]);
    listener.until("sites", |sites| sites[1]["name"] == "other");
}

#[test]
fn a_listener_resumes_after_a_gap_and_is_told_of_a_restart() {
    let lab = Lab::new();
    let mut home = serving(&lab, 0);
    let operator = Caller::operator(&home);
    let mut listener = Listener::new(&operator, "/events", &[]);
    operator.submit("heard", "true");
    listener.until("job", |job| job["name"] == "heard");
    let Listener { last_id, lines } = listener;
    drop(lines);

    let missed = operator.submit("missed", "true");
    operator.submit("missed too", "true");
    home.run(&["cancel", &missed]).ok();
    for mut resumed in [
        Listener::new(&operator, "/events", &[("last-event-id", &last_id)]),
        Listener::new(&operator, &format!("/events?after={last_id}"), &[]),
    ] {
        let jobs = resumed.until("job", |job| job["id"] == missed);
        let told = Vec::from_iter(jobs.iter().map(|it| format!("{} {}", it["name"], it["state"])));
        assert_eq!(told, [r#""missed too" "waiting""#, r#""missed" "cancelled""#]);
    }

    home.stop(Signal::TERM);
    home.start();
    let operator = Caller { url: url_of(&home), ..operator };
    let mut resumed = Listener::new(&operator, "/events", &[("last-event-id", &last_id)]);
    assert_eq!([resumed.next().0, resumed.next().0], ["reset", "sites"]);
}
