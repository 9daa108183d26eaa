//! What all dialects do alike with replies that are late, absent or damaged.

use smartgrid_dialects::*;
use smartgrid_proto::Shape;

use crate::transcript::*;

#[test]
fn only_a_reasoned_no_is_a_refusal() {
    for system in System::ALL {
        let submit = |mut shell: Scene| dialect(system).submit(&mut shell, &small());
        assert!(matches!(submit(Scene::of(system, &["refused"])), Err(NotSubmitted::Refused(_))));
        let (mut late, mut mute) = (Scene::of(system, &["submit"]), Scene::of(system, &["submit"]));
        late.replies.back_mut().unwrap().1.code = None;
        mute.replies.back_mut().unwrap().1.stdout.clear();
        for shell in [Scene::of(system, &["away-submit"]), late, mute] {
            assert!(matches!(submit(shell), Err(NotSubmitted::Unknown(_))), "{system}");
        }
    }
}

#[test]
fn a_failed_or_garbled_query_is_not_an_empty_list() {
    for system in System::ALL {
        let (mut cut, mut other) = (Scene::of(system, &["list"]), Scene::of(system, &["list"]));
        let text = &mut cut.replies.back_mut().unwrap().1.stdout;
        text.truncate(text.trim_end().len() - 3);
        other.replies.back_mut().unwrap().1.stdout = "Down for maintenance\n".into();
        for mut shell in [Scene::of(system, &["away-list"]), Scene::of(system, &[]), cut, other] {
            assert!(dialect(system).list(&mut shell, "sg-").is_err(), "{system}");
        }
    }
}

#[test]
fn a_job_in_an_unknown_state_counts_as_alive() {
    for (system, old, new) in [
        (System::Slurm, "RUNNING", "?"),
        (System::GridEngine, "<state>r<", "<state>z<"),
        (System::Pbs, "job_state = R", "job_state = Z"),
        (System::HtCondor, "\"JobStatus\": 2", "\"JobStatus\": 300"),
    ] {
        let shell = Scene::of(system, &["list"]).but(old, new);
        assert_eq!(state_of(system, shell, "sg-running"), State::Running, "{system}");
    }
}

#[test]
fn an_unreadable_entry_spoils_no_other_and_is_known_to_be_about_its_job() {
    for (system, old, new) in [
        (System::Slurm, "14|RUNNING", "#14|RUNNING"),
        (System::GridEngine, "<JB_job_number>10<", "<JB_job_number>#10<"),
        (System::Pbs, "Job Id: 10.", "Job Id: #10."),
        (System::HtCondor, "\"ClusterId\": 10", "\"ClusterId\": [10]"),
    ] {
        let list = |mut shell: Scene| dialect(system).list(&mut shell, "sg-").unwrap();
        let mut others = list(Scene::of(system, &["list"])).jobs;
        let spoilt = others.remove(others.iter().position(|it| it.tag == "sg-running").unwrap());
        let listing = list(Scene::of(system, &["list"]).but(old, new));
        assert_eq!(listing.jobs, others, "{system}");
        assert!(listing.unreadable_about("sg-running", None).is_some(), "{system}");
        assert!(listing.unreadable_about("sg-other", Some(&spoilt.id)).is_some(), "{system}");
        assert_eq!(listing.unreadable_about("sg-other", Some(&BatchId("99".into()))), None);
    }
}

#[test]
fn a_banner_above_each_answer_changes_nothing() {
    for system in System::ALL {
        let scene = |name, banner| {
            let mut scene = Scene::of(system, &[name]);
            let queries = scene.replies.iter_mut().filter(|(program, _)| *program != "qconf");
            queries.for_each(|(_, reply)| reply.stdout.insert_str(0, banner));
            scene
        };
        let survey = if system == System::Pbs {
            "survey"
        } else if system == System::Slurm {
            "survey-down"
        } else {
            "survey-busy"
        };
        let [plain, bannered] = ["", "Welcome to the cluster\n"].map(|banner| {
            let jobs = dialect(system).list(&mut scene("list", banner), "sg-").unwrap().jobs;
            (jobs, dialect(system).survey(&mut scene(survey, banner)).unwrap())
        });
        assert_eq!(plain, bannered, "{system}");
    }
}

#[test]
fn a_banner_alone_is_an_empty_list_only_if_a_second_query_says_so() {
    for (system, programs, proof) in [
        (System::Pbs, ["qselect", "qstat"], "Server: head\n"),
        (System::HtCondor, ["condor_q"; 2], "Total for query: 0 jobs; 0 completed\n"),
    ] {
        let list = |second: &str| {
            let reply =
                |text: &str| Reply { code: Some(0), stdout: text.into(), stderr: String::new() };
            let replies = programs.into_iter().zip(["Notice\n", second].map(reply)).collect();
            dialect(system).list(&mut Scene { replies, calls: Vec::new() }, "sg-").map(|it| it.jobs)
        };
        assert_eq!(list(proof), Ok(Vec::new()), "{system}");
        assert!(list("Notice\n").is_err(), "{system}");
    }
}

#[test]
fn an_unreadable_machine_is_left_out_of_a_survey() {
    let machines = |system, name, old, new| {
        dialect(system).survey(&mut Scene::of(system, &[name]).but(old, new)).map(|it| it.machines)
    };
    assert_eq!(machines(System::Slurm, "survey-idle", "node2|main*|up|", "node2|"), Ok(1));
    assert!(machines(System::Slurm, "survey-idle", "|4000|", "|much|").is_err());
}

fn mangle(text: &str, random: &mut fastrand::Rng) -> String {
    const ODD: [&str; 10] =
        ["", "é", "|", "\n", "<", ">", "-", ":", "4294967295", "18446744073709551615"];
    let mut pieces: Vec<&str> = text.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
    let mut changed = Vec::new();
    for _ in 0..random.usize(..4).min(pieces.len()) {
        let at = random.usize(..pieces.len());
        let rest = pieces[at].trim_start_matches(char::is_alphanumeric);
        let rest = if random.bool() { rest } else { "" };
        changed.push((at, format!("{}{rest}", ODD[random.usize(..ODD.len())])));
    }
    for (at, piece) in &changed {
        pieces[*at] = piece;
    }
    pieces.concat()
}

#[test]
fn no_reply_makes_a_dialect_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    for system in System::ALL {
        for name in transcript(system).lines().filter_map(|line| line.strip_prefix("## ")) {
            let scene = Scene::of(system, &[name]);
            for _ in 0..100 {
                let mut shell = scene.clone();
                for (_, reply) in &mut shell.replies {
                    reply.stdout = mangle(&reply.stdout, &mut random);
                }
                let (dialect, (tag, id)) = (dialect(system), job("sg-exit", "3"));
                let _ = dialect
                    .submit(&mut shell.clone(), &asking(Shape { machines: 1, ..awkward().shape }));
                let _ = dialect.list(&mut shell.clone(), "");
                let _ = dialect.post_mortem(&mut shell.clone(), &tag, &id);
                let _ = dialect.cancel(&mut shell.clone(), &[(tag, id)]);
                let _ = dialect.survey(&mut shell);
            }
        }
    }
}
