//! What the Messor ant finds changes where work goes.

use clap::Parser;
use smartgrid_datastore::meet::Sites;
use smartgrid_magate::Submission;
use smartgrid_proto::{Action, Array, Ending, Job, Outcome, Plan, Step, Sweep, Timestamp};

use super::*;
use crate::Arguments;

const MESSOR: &str = include_str!("../../../../examples/ants/messor.rhai");

/// A large community in which no built-in ant brings word of further sites.
fn community(has_a_core: impl Fn(usize) -> bool) -> World {
    let conditions = Arguments::parse_from(["smartgrid-sim", "priority"]).conditions;
    let spec =
        |node| Spec::with(Capacity { cores: has_a_core(node).into(), ..Capacity::default() });
    let mut world = World::new(conditions, (0..300).map(spec));
    world.loses_ants = true;
    form(&mut world, 15);
    world
}

/// How many of a full home's tasks start elsewhere before it would itself search for room. The
/// only idle sites are those that it has never heard of.
fn started_elsewhere(releases_the_ant: bool) -> usize {
    let twin = community(|_| true);
    let (_, store) = twin.nodes[HOME].inside().unwrap();
    let mut world = community(|node| store.row::<Sites>(&twin.nodes[node].id()).is_none());

    let hour = Duration::from_secs(3600);
    let success = Outcome::bare(Ending::Exited(0));
    world.program = Some(Box::new(move |_, _, _| (hour, success.clone())));
    let step = Step::from(Action { executable: "work".into(), ..Action::default() });
    let steps = vec![Step { sweep: Some(Sweep::Array(Array::run(1, 20))), ..step }];
    let plan = Plan::new(Job { steps, ..Job::default() }).unwrap();
    let submission = Submission::new(plan, Timestamp::default());
    world.call(HOME, Purpose::Scheduling, |it, store, now| {
        it.submit(store, now, submission).unwrap()
    });

    let end = world.now() + ROUND * 9;
    world.run_for(ROUND);
    if releases_the_ant {
        let terms = Terms::new(None, None).unwrap();
        world.call(HOME, Purpose::Upkeep, |magate, store, now| {
            magate.release(store, now, MESSOR.into(), BTreeMap::new(), terms)
        });
    }
    world.run_until(end);
    world.runs.values().filter(|run| run.node != HOME).count()
}

#[test]
fn a_full_home_s_tasks_start_at_the_idle_sites_that_the_ant_tells_of() {
    assert_eq!(started_elsewhere(false), 0);
    assert!(started_elsewhere(true) > 0);
}
