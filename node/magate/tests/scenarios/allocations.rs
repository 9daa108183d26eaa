//! Sites whose slots come from a batch system.

use smartgrid_magate::{Event, Standing};
use smartgrid_proto::message::Refusal;
use smartgrid_proto::{AllocationNews, JobId, Mismatch};

use crate::world::*;

/// One site of so many cores, all behind a batch system.
fn site(size: u32, open_cores: u32, max_queued: usize) -> World {
    let mut world = World::new([cores(size)]);
    world.make_cluster(0, open_cores, max_queued);
    world
}

fn standing(world: &World, job: JobId) -> Standing {
    let (magate, store) = world.daemon(0);
    magate.explain(store, world.now, job).waits[0].sites[0].2.clone()
}

#[test]
fn short_tasks_share_a_few_allocations_which_end_when_idle() {
    let mut world = site(2, 2, 8);
    let job = world.submit(0, sweep(500, 10));
    assert_eq!(world.finish(job).tally.succeeded, 500);
    assert_eq!(world.nodes[0].cluster.submitted, 2);
    world.pass(secs(6));
    assert_eq!(world.nodes[0].cluster.inventory(), []);
}

#[test]
fn a_site_keeps_to_its_caps_on_queued_jobs_and_on_cores() {
    let mut world = site(16, 6, 4);
    let jobs = [1, 2, 4].map(|wide| {
        world.submit_as(Some(wide as u8), 0, changed(sweep(30, 3000), |it| it.needs.cores = wide))
    });
    world.run_until(|world| {
        let cluster = &world.nodes[0].cluster;
        assert!(cluster.queued.len() <= 4);
        assert!(cluster.inventory().iter().map(|(_, shape)| shape.cores).sum::<u32>() <= 16);
        jobs.iter().all(|&job| world.status(job).has_ended())
    });
    assert!(world.nodes[0].cluster.submitted < 40, "{}", world.nodes[0].cluster.submitted);
}

#[test]
fn a_task_behind_a_full_cluster_goes_to_the_first_site_with_a_slot_and_its_allocation_is_given_up()
{
    let mut world = World::new([cores(8), cores(1)]);
    world.make_cluster(0, 0, 8);
    world.submit(1, changed(task(100_000), |it| it.needs.sites = ["s1".into()].into()));
    let job = world.submit(0, task(10));
    world.pass(secs(90));
    assert_eq!((world.nodes[0].cluster.queued.len(), world.status(job).tally.running), (1, 0));
    world.finish(job);
    world.pass(secs(6));
    assert_eq!((world.sites_of(job), world.nodes[0].cluster.inventory()), (vec![1], vec![]));
}

#[test]
fn one_task_starts_a_batch_job_at_one_idle_cluster_and_tries_another_if_that_stalls() {
    for (stalls, submitted) in [(false, 1), (true, 2)] {
        let mut world = World::new([4, 4, 4].map(cores));
        (0..3).for_each(|site| world.make_cluster(site, 4, 8));
        world.nodes[0].cluster.open_cores = if stalls { 0 } else { 4 };
        let (start, job) = (world.now, world.submit(0, task(10)));
        world.finish(job);
        assert_eq!(world.nodes.iter().map(|it| it.cluster.submitted).sum::<usize>(), submitted);
        assert!(world.now - start < secs(13));
    }
}

#[test]
fn a_refusal_is_explained_and_tried_again_ever_more_rarely_with_one_job() {
    let mut world = site(8, 8, 8);
    world.nodes[0].cluster.refusal = Some("no such account");
    let job = world.submit(0, sweep(100, 10));
    world.pass(secs(5));
    assert_eq!(standing(&world, job), Standing::Declined(Refusal::Batch("no such account".into())));
    world.pass(secs(3600));
    assert!(world.nodes[0].cluster.submitted < 8 + 12, "{}", world.nodes[0].cluster.submitted);

    world.nodes[0].cluster.refusal = None;
    assert_eq!(world.finish(job).tally.succeeded, 100);
}

#[test]
fn an_allocation_that_is_spent_or_gone_is_replaced() {
    for news in [AllocationNews::Spent, AllocationNews::Gone] {
        let mut world = site(1, 1, 8);
        let job = world.submit(0, sweep(2, 5000));
        world.run_until(|world| world.running_at(0) == 1);
        let (allocation, _) = world.nodes[0].cluster.running[0];
        (news == AllocationNews::Gone).then(|| world.nodes[0].cluster.cancel(allocation));
        world.tell(0, Event::Allocation(allocation, news));
        world.finish(job);
        let allocations = Vec::from_iter(world.runs.iter().map(|run| run.launch.slot.allocation));
        assert!(allocations[0] == Some(allocation) && allocations[1] != allocations[0]);
    }
}

#[test]
fn a_restarted_node_goes_on_with_the_allocations_that_it_had() {
    let mut world = site(4, 2, 8);
    let job = world.submit(0, sweep(8, 10_000));
    world.pass(secs(5));
    world.start(0);
    assert_eq!(world.finish(job).tally.succeeded, 8);
    assert_eq!((world.runs.len(), world.nodes[0].cluster.submitted), (8, 4));
}

#[test]
fn a_parallel_task_takes_as_few_machines_as_will_do_and_a_plain_one_only_one() {
    let mut world = site(16, 16, 8);
    let wide = |cores, processes| {
        changed(task(10), |it| (it.needs.cores, it.needs.processes) = (cores, processes))
    };
    let job = world.submit(0, wide(6, Some(6)));
    world.finish(job);
    assert_eq!(world.nodes[0].cluster.running[0].1.machines, 2);
    let job = world.submit(0, wide(6, None));
    assert!(matches!(standing(&world, job), Standing::Unsuitable(Mismatch::Machines(_))));
}

#[test]
fn a_guest_spans_machines_only_where_the_operator_allows_it() {
    for is_allowed in [false, true] {
        let mut world = World::new([cores(0), cores(16)]);
        world.nodes[1].settings.policy.guests_may_span = is_allowed;
        world.make_cluster(1, 16, 8);
        let ranks = |count| {
            changed(task(10), |it| (it.needs.cores, it.needs.processes) = (count, Some(count)))
        };
        let (narrow, wide) = (world.submit(0, ranks(2)), world.submit(0, ranks(6)));
        world.finish(narrow);
        world.pass(secs(10));
        assert_eq!(world.status(wide).has_ended(), is_allowed);
    }
}

#[test]
fn a_wide_task_that_waits_for_other_peoples_jobs_keeps_no_narrow_one_off_a_free_core() {
    let mut world = site(2, 1, 8);
    world.nodes[0].cluster.survey.iter_mut().for_each(|survey| survey.is_capped = false);
    world.start(0);
    let wide = world.submit(0, changed(task(10), |it| it.needs.cores = 2));
    world.pass(secs(2));
    let narrow = world.submit(0, sweep(3, 10));
    world.finish(narrow);
    assert!(!world.status(wide).has_ended());
    world.nodes[0].cluster.open_cores = 2;
    world.finish(wide);
    assert!(world.nodes[0].cluster.submitted <= 4);
}
