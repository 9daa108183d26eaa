//! Replicated jobs: their keepers, their takeovers, and who may speak for them.

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::Site;
use smartgrid_magate::{
    Custody, Event, Finality, JobState, MaGate, Policy, Refused, Submission, TaskState,
};
use smartgrid_proto::message::{
    MaGateMessage, MemberMessage, MemberPayload, ReplicationMessage, Source,
};
use smartgrid_proto::{
    Axis, Blob, Epoch, FileEntry, FileKind, Hash, Job, JobId, Keypair, Plan, Revocations, Size,
    Step, Sweep, Table, TaskIndex, Timestamp,
};
use smartgrid_quorum::Position;

use crate::world::{GRACE, World, at_most_once, changed, cores, secs, sweep, task};

const BLOB: Blob = Blob { hash: Hash([1; 32]), size: Size(1000) };

/// The first site only submits. All know each other.
fn community(sites: usize) -> World {
    let mut world = World::new((0..sites).map(|site| cores(u32::from(site > 0))));
    world.pass(secs(2));
    world
}

fn replicated(step: Step) -> Job {
    Job { replicate: Some(true), ..step.into() }
}

fn with_input(step: Step) -> Step {
    let kind = FileKind::File { blob: BLOB, executable: false };
    let step = changed(step, |action| action.outputs = vec!["in".parse().unwrap()]);
    Step { inputs: [FileEntry::new("in".parse().unwrap(), kind)].into(), ..step }
}

impl World {
    pub(crate) fn custody(&self, site: usize, job: JobId) -> Option<Custody> {
        self.nodes[site].daemon.as_ref().and_then(|(magate, store)| magate.custody(store, job))
    }

    pub(crate) fn holders(&self, job: JobId) -> Vec<usize> {
        (0..self.nodes.len()).filter(|&site| self.custody(site, job).is_some()).collect()
    }

    /// Submits at the first site, and returns once all three hold the job.
    pub(crate) fn replicate(&mut self, job: Job) -> (JobId, [usize; 2]) {
        let job = self.submit(0, job);
        let (magate, store) = self.daemon(0);
        assert_eq!(magate.finality(magate.read_barrier(store, job).unwrap()), Finality::Pending);
        let is_held = |world: &Self, site| world.custody(site, job).is_some_and(|it| it.is_held);
        self.run_until(|world| {
            (0..world.nodes.len()).filter(|&it| is_held(world, it)).count() == 3
        });
        (job, self.holders(job)[1..].try_into().unwrap())
    }

    fn refusal(&mut self, job: Job) -> String {
        let (plan, at) = (Plan::new(job).unwrap(), Timestamp(0));
        let submission =
            Submission { resumes: None, plan, owner: None, user: None, idempotency_key: None, at };
        match self.with(0, |magate, store, now| magate.submit(store, now, submission)) {
            Err(Refused::NoKeepers(why)) => why.to_string(),
            other => {
                let job = other.unwrap();
                self.run_until(|world| world.daemon(0).0.keepers_refusal(job).is_some());
                self.pass(secs(1));
                let (magate, store) = self.daemon(0);
                assert_eq!(
                    (magate.jobs().status(store, job).unwrap(), self.holders(job)),
                    (None, vec![])
                );
                magate.keepers_refusal(job).unwrap().to_string()
            }
        }
    }

    fn until_ended(&mut self, job: JobId) {
        self.run_until(|world| !world.homes_of(job).is_empty() && world.status(job).has_ended());
    }
}

#[test]
fn a_keeper_takes_over_and_no_task_runs_twice() {
    let mut world = community(5);
    let (job, keepers) = world.replicate(replicated(at_most_once(sweep(100, 1000))));
    world.run_until(|world| world.status(job).tally.succeeded > 20);
    world.kill(0);
    let died = world.now;
    world.run_until(|world| !world.homes_of(job).is_empty());
    assert!(keepers.contains(&world.home_of(job)) && world.now - died < secs(5));
    world.until_ended(job);
    assert_eq!((world.status(job).tally.succeeded, world.runs_of(job).len()), (100, 100));
}

#[test]
fn a_home_without_keepers_decides_nothing_and_its_tasks_run_on() {
    let mut world = World::new([cores(1), cores(0), cores(0)]);
    world.pass(secs(2));
    let (job, _) = world.replicate(replicated(sweep(3, 2000)));
    world.run_until(|world| world.status(job).tally.running == 1);
    world.nodes[0].is_cut_off = true;
    world.pass(secs(600));
    assert_eq!((world.runs_of(job).len(), world.running_at(0)), (1, 0));
    let (magate, store) = world.daemon(0);
    assert_eq!(magate.jobs().status(store, job).unwrap().unwrap().tally.succeeded, 0);

    world.nodes[0].is_cut_off = false;
    world.until_ended(job);
    assert_eq!((world.status(job).tally.succeeded, world.runs_of(job).len()), (3, 3));
}

#[test]
fn a_result_is_final_only_once_a_keeper_has_its_files() {
    let mut world = World::new([cores(1), cores(0), cores(0)]);
    world.pass(secs(2));
    let (job, _) = world.replicate(replicated(with_input(task(2000))));
    world.pull.0 = secs(100);
    world.pass(secs(60));
    let (magate, store) = world.daemon(0);
    let barrier = magate.read_barrier(store, job).unwrap();
    assert_eq!(world.tasks(job)[0].state, TaskState::Succeeded);
    assert_eq!(
        (magate.finality(barrier), world.status(job).state()),
        (Finality::Pending, JobState::Running)
    );
    world.finish(job);
    assert_eq!(world.daemon(0).0.finality(barrier), Finality::Final);
}

#[test]
fn an_ended_job_outlives_every_node_that_first_held_it() {
    let mut world = community(6);
    let (job, keepers) = world.replicate(replicated(sweep(5, 10)));
    world.finish(job);
    let tasks = world.tasks(job);
    for site in [keepers[0], 0, keepers[1]] {
        world.kill(site);
        world.pass(2 * GRACE);
        assert_eq!(world.holders(job).len(), 3);
    }
    assert_eq!(world.tasks(job), tasks);

    // The node that accepted it follows it again. One that merely kept it is sent away.
    world.start(0);
    world.start(keepers[0]);
    world.pass(secs(30));
    assert_eq!([0, keepers[0]].map(|site| world.holders(job).contains(&site)), [true, false]);
}

#[test]
fn the_last_of_three_still_shows_what_is_final() {
    let mut world = community(3);
    let (job, _) = world.replicate(replicated(sweep(5, 10)));
    let (status, tasks) = (world.finish(job), world.tasks(job));
    world.pass(secs(1));
    (0..2).for_each(|site| world.kill(site));
    world.start(2);
    world.pass(secs(30));
    let (magate, store) = world.daemon(2);
    assert_eq!(magate.finality(magate.read_barrier(store, job).unwrap()), Finality::Final);
    assert_eq!(magate.jobs().status(store, job).unwrap(), Some(status));
    assert_eq!(magate.jobs().tasks(store, job, TaskIndex(0), 9).unwrap(), tasks);
}

#[test]
fn keepers_are_among_the_sites_that_the_job_allows() {
    let mut world = community(6);
    let named = || ["s2", "s4"].map(String::from).into();
    let confined = changed(task(10), |action| action.needs.sites = named());
    assert_eq!(world.replicate(replicated(confined)).1, [2, 4]);
    assert_eq!(world.replicate(Job { keepers: named(), ..task(10).into() }).1, [2, 4]);

    let alone = changed(task(10), |action| action.needs.sites = ["s2".into()].into());
    let why = world.refusal(replicated(alone));
    assert!(why.contains("only one can\n  s1 is not among the sites that the job allows"), "{why}");
}

#[test]
fn a_job_that_finds_no_two_keepers_is_refused_with_each_sites_reason() {
    let mut world = community(5);
    world.set_policy(1, Policy { keeper_quota: Size(0), ..Policy::default() });
    world.set_policy(2, Policy { keeper_quota: Size(900), ..Policy::default() });
    world.set_policy(3, Policy { refuse: vec!["s0".into()], ..Policy::default() });
    world.pass(secs(2));
    let why = world.refusal(replicated(with_input(task(10))));
    for reason in ["only one", "s1 keeps no more", "s2 has only 900B", "s3 takes no work"] {
        assert!(why.contains(reason), "{why}");
    }
    assert!(world.runs.is_empty());
}

#[test]
fn a_job_that_outgrows_a_keepers_quota_moves_on() {
    let mut world = community(4);
    let (job, [crowded, _]) = world.replicate(replicated(with_input(sweep(40, 1000))));
    world.set_policy(crowded, Policy { keeper_quota: Size(20_000), ..Policy::default() });
    assert_eq!(world.finish(job).tally.succeeded, 40);
    assert_eq!(world.holders(job), Vec::from_iter((0..4).filter(|&site| site != crowded)));
}

#[test]
fn a_job_that_outgrows_both_keepers_pauses_and_can_be_read_resumed_and_cancelled() {
    let mut world = community(3);
    let (job, keepers) = world.replicate(replicated(with_input(sweep(1000, 1000))));
    let set_quotas = |world: &mut World, quota| {
        for site in keepers {
            world.set_policy(site, Policy { keeper_quota: Size(quota), ..Policy::default() });
        }
    };
    world.pass(secs(5));
    set_quotas(&mut world, 100);
    world.pass(secs(600));
    let ((magate, store), paused_at) = (world.daemon(0), world.runs.len());
    assert!(paused_at < 20 && world.custody(0, job).unwrap().is_paused);
    assert_eq!(magate.finality(magate.read_barrier(store, job).unwrap()), Finality::Final);

    set_quotas(&mut world, 1 << 30);
    world.pass(secs(10));
    assert!(world.runs.len() > paused_at);

    set_quotas(&mut world, 100);
    world.pass(secs(20));
    world.with(0, |magate, store, now| magate.cancel(store, now, job));
    assert_eq!(world.finish(job).state(), JobState::Cancelled);
}

#[test]
fn a_task_whose_site_falls_silent_during_a_long_pause_is_issued_again_after_it() {
    let mut world = World::new([0, 0, 0, 1, 1].map(cores));
    world.pass(secs(2));
    let keepers = ["s1", "s2"].map(String::from).into();
    let (job, _) = world.replicate(Job { keepers, ..task(10_000).into() });
    world.run_until(|world| world.status(job).tally.running == 1);
    (1..3).for_each(|site| {
        world.set_policy(site, Policy { keeper_quota: Size(1), ..Policy::default() })
    });
    world.run_until(|world| world.custody(0, job).unwrap().is_paused);
    world.cut_power(world.sites_of(job)[0]);
    (0..13).for_each(|_| world.pass(secs(2 * 3600)));
    (1..3).for_each(|site| world.set_policy(site, Policy::default()));
    assert_eq!((world.finish(job).state(), world.runs.len()), (JobState::Succeeded, 2));
}

#[test]
fn a_large_job_is_handed_over_whole_although_its_home_restarts_meanwhile() {
    let mut world = World::new([4, 0, 0].map(cores));
    let job = world.submit(0, sweep(1500, 10));
    world.run_until(|world| world.status(job).tally.succeeded > 1400);
    for _ in 0..2 {
        world.start(0);
        world.run_until(|world| Site::all(&world.daemon(0).1).len() == 3);
        world.with(0, |magate, store, now| magate.hand_over(store, now, job)).unwrap();
        world.pass(std::time::Duration::from_millis(3));
        assert_eq!(world.custody(0, job).unwrap().members, []);
    }
    world.pass(secs(2));
    assert_ne!(world.home_of(job), 0);
    assert_eq!((world.finish(job).tally.succeeded, world.runs.len()), (1500, 1500));
    assert!(world.tasks(job).iter().all(|task| task.state == TaskState::Succeeded));
}

#[test]
fn a_node_that_was_away_when_its_job_was_pruned_finds_out() {
    let mut world = community(3);
    world.set_policy(0, Policy { keep_jobs: Some(secs(10)), ..Policy::default() });
    let (job, _) = world.replicate(replicated(sweep(5, 1000)));
    world.kill(0);
    world.run_until(|world| world.holders(job).is_empty());
    world.start(0);
    world.run_until(|world| world.custody(0, job).unwrap().is_abandoned);
}

#[test]
fn a_node_restored_from_before_a_job_does_not_fail_those_that_wait_for_it() {
    let mut world = community(4);
    let (job, keepers) = world.replicate(replicated(task(100_000)));
    let waiting =
        world.submit(6 - keepers[0] - keepers[1], Job { after: vec![job], ..task(10).into() });
    world.kill(keepers[0]);
    world.kill(0);
    world.nodes[0].disk = Default::default();
    let mut store = Store::open(world.nodes[0].disk.clone()).unwrap();
    store.skip_to_boot(5);
    MaGate::mark_restored(&mut store, secs(1), Timestamp(0)).unwrap();
    store.commit().unwrap();
    world.start(0);
    world.pass(secs(50));
    world.start(keepers[0]);
    assert_eq!(world.finish(waiting).state(), JobState::Succeeded);
}

#[test]
fn a_handover_replicates_a_running_job_and_passes_it_on() {
    let mut world = community(4);
    // Its description alone takes several entries.
    let values = (0..60).map(|number| format!("{number}{}", "x".repeat(20_000))).collect();
    let sweep = Some(Sweep::ForEach(vec![vec![Axis::Table(Table::list("x", values))]]));
    let job = world.submit(0, Step { sweep, ..at_most_once(task(1000)) });
    let waiting = world.submit(3, Job { after: vec![job], ..task(10).into() });
    world.run_until(|world| world.status(job).tally.succeeded > 10);
    world.with(0, |magate, store, now| magate.hand_over(store, now, job)).unwrap();
    world.pass(secs(1));
    assert!(matches!(world.homes_of(job)[..], [1..=3]));
    world.kill(0);
    assert_eq!((world.finish(job).tally.succeeded, world.runs_of(job).len()), (60, 60));
    assert_eq!(world.finish(waiting).state(), JobState::Succeeded);
}

#[test]
fn a_job_whose_handover_finds_no_keepers_goes_on_as_before() {
    let mut world = community(3);
    world.set_policy(1, Policy { keeper_quota: Size(1), ..Policy::default() });
    let job = world.submit(0, at_most_once(sweep(20, 1000)));
    world.run_until(|world| world.status(job).tally.succeeded > 4);
    world.with(0, |magate, store, now| magate.hand_over(store, now, job)).unwrap();
    world.pass(secs(1));
    world.start(0);
    assert_eq!((world.finish(job).tally.succeeded, world.holders(job)), (20, vec![]));
}

#[test]
fn keepers_that_missed_the_end_of_a_first_handover_take_part_in_the_second() {
    let mut world = community(3);
    let job = world.submit(0, sweep(200, 1000));
    world.with(0, |magate, store, now| magate.hand_over(store, now, job)).unwrap();
    world.run_until(|world| world.holders(job).len() == 3);
    world.nodes[0].is_cut_off = true;
    world.run_until(|world| world.custody(0, job).is_none());
    world.nodes[0].is_cut_off = false;
    world.pass(secs(5));
    assert_eq!(world.holders(job), [1, 2]);

    world.with(0, |magate, store, now| magate.hand_over(store, now, job)).unwrap();
    world.pass(secs(5));
    assert!((0..3).all(|site| world.custody(site, job).is_some_and(|it| it.is_held)));
}

#[test]
fn a_keeper_ignores_a_dismissal_that_is_older_than_its_log() {
    let mut world = community(3);
    world.tapped = Some(Vec::new());
    let (job, [keeper, _]) = world.replicate(replicated(sweep(3, 10)));
    world.finish(job);
    let sent = world.tapped.take().unwrap().into_iter().find_map(|it| match it {
        (0, to, MaGateMessage::Replication(_, ReplicationMessage::Member(it))) if to == keeper => {
            Some(it)
        }
        _ => None,
    });
    let (sent, from) = (*sent.unwrap(), world.id(0));
    let stays = [1, u64::MAX].map(|index| {
        let payload = MemberPayload::Dismiss(Position { epoch: Epoch(0), index });
        let message = ReplicationMessage::Member(MemberMessage { payload, ..sent.clone() }.into());
        world.tell(
            keeper,
            Event::Message { from, message: MaGateMessage::Replication(job, message) },
        );
        world.pass(std::time::Duration::from_millis(2));
        world.holders(job).contains(&keeper)
    });
    assert_eq!(stays, [true, false]);
}

#[test]
fn every_copy_goes_when_the_job_is_pruned_and_its_files_are_kept_until_then() {
    let mut world = community(3);
    world.set_policy(0, Policy { keep_jobs: Some(secs(100)), ..Policy::default() });
    let (job, _) = world.replicate(replicated(with_input(sweep(3, 10))));
    world.finish(job);
    let is_needed = |magate: &mut MaGate, store: &mut Store, _| {
        magate.unneeded(store, vec![(job.home, BLOB)], |file| *file).is_empty()
    };
    world.pass(secs(90));
    assert_eq!([0, 1, 2].map(|site| world.with(site, is_needed)), [true; 3]);
    world.pass(secs(20));
    assert_eq!([0, 1, 2].map(|site| world.with(site, is_needed)), [false; 3]);
    for (magate, store) in (0..3).map(|site| world.daemon(site)) {
        assert!(store.job_rows(job, None, 1).unwrap().is_empty());
        assert_eq!(
            (magate.custody(store, job), magate.jobs().status(store, job).unwrap()),
            (None, None)
        );
    }
}

#[test]
fn a_restored_home_gives_up_its_membership_and_joins_anew() {
    let mut world = community(3);
    let (job, _) = world.replicate(replicated(at_most_once(sweep(20, 1000))));
    world.kill(0);
    let mut store = Store::open(world.nodes[0].disk.clone()).unwrap();
    MaGate::mark_restored(&mut store, secs(1), Timestamp(0)).unwrap();
    store.commit().unwrap();
    world.start(0);
    assert_eq!(world.homes_of(job), [0; 0]);
    world.until_ended(job);
    assert_eq!((world.status(job).tally.succeeded, world.runs_of(job).len()), (20, 20));
    let members = world.custody(0, job).unwrap().members;
    assert!(members.len() == 3 && members.iter().all(|it| it.trouble.is_none()), "{members:?}");
}

#[test]
fn the_open_jobs_of_a_revoked_site_are_cancelled_by_whoever_takes_them_over() {
    let mut world = community(4);
    let (job, _) = world.replicate(replicated(sweep(100, 1000)));
    world.run_until(|world| world.status(job).tally.succeeded >= 5);
    world.kill(0);
    let (root, out) = (Keypair::from_seed([99; 32]), world.nodes[0].settings.credentials.clone());
    let revocation = root.sign(Revocations::default().draft(out, [].into(), root.public()));
    for site in 1..4 {
        world.with(site, |magate, store, now| magate.revoked(store, now, &revocation, &[]));
    }
    world.until_ended(job);
    let status = world.status(job);
    assert!(status.cancelled && (5..10).contains(&status.tally.succeeded), "{status:?}");
}

#[test]
fn a_keeper_gets_no_other_files_of_the_home() {
    let mut world = community(4);
    let (job, [keeper, _]) = world.replicate(replicated(with_input(task(60_000))));
    let may_pull = |blob| world.may_pull(0, keeper, Source::file(job, blob));
    assert!(may_pull(BLOB) && !may_pull(Blob { hash: Hash([2; 32]), ..BLOB }));
}

#[test]
fn a_later_home_gets_no_other_files_of_the_first_from_a_site() {
    let mut world = World::new([0, 0, 0, 1].map(cores));
    world.pass(secs(2));
    let keepers = ["s1", "s2"].map(String::from).into();
    let (job, _) = world.replicate(Job { keepers, ..with_input(task(20_000)).into() });
    world.run_until(|world| !world.runs.is_empty());
    world.kill(0);
    world.pull.0 = secs(100);
    world.pass(secs(30));
    let may_pull = |blob| world.may_pull(3, world.home_of(job), Source::file(job, blob));
    assert!(may_pull(BLOB) && !may_pull(Blob { hash: Hash([2; 32]), ..BLOB }));
}

#[test]
fn keepers_that_joined_after_the_first_home_was_lost_can_prove_that_they_have_taken_over() {
    let mut world = World::new([0, 0, 0, 0, 0, 0, 0, 1].map(cores));
    world.pass(secs(2));
    let keepers = (1..7).map(|site| format!("s{site}")).collect();
    let (job, _) = world.replicate(Job { keepers, ..at_most_once(sweep(800, 1000)).into() });
    for _ in 0..5 {
        world.kill(world.home_of(job));
        world.pass(2 * GRACE);
    }
    assert_eq!((world.finish(job).tally.succeeded, world.runs.len()), (800, 800));
}
