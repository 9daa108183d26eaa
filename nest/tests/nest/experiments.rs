//! The measurements in `docs/overlay.md`. They print figures, and take minutes even in a release
//! build: `cargo test --release -p smartgrid-nest -- --ignored --nocapture --test-threads 1`.

use smartgrid_datastore::meet::Liveness;

use crate::searches::{label, search};
use crate::shape::{Shape, Topology};
use crate::world::{INTERNET, LOOPBACK, World};

/// Runs for 500 rounds, and prints how the overlay formed.
fn grow(topology: Topology, size: usize, d: u8) -> World {
    let mut world = World::new(size, INTERNET, 1);
    world.nodes.iter_mut().for_each(|node| node.settings.d = d);
    topology.start(&mut world);
    let (mut last_split, mut diameters) = (0, Vec::new());
    for round in 1..=500 {
        world.run(1.0);
        let shape = Shape::of(&world);
        if !shape.is_connected() {
            last_split = round;
        }
        if [25, 50, 100, 200].contains(&round) && size < 2000 {
            diameters.push((round, shape.diameter()));
        }
    }
    let shape = Shape::of(&world);
    println!("{topology:?} of {size}, D = {d}: {shape}; in pieces until round {last_split}");
    println!("  diameter by round: {diameters:?}");
    world
}

fn print_upkeep(world: &mut World, rounds: f64) {
    let traffic = world.measure(rounds);
    let each = |count: u64| count as f64 / rounds / world.nodes.len() as f64;
    println!(
        "  next {rounds} rounds: {} link changes; for each node and round {:.2} messages, \
         {:.2} of them ants, with {:.2} adverts",
        traffic.link_changes / 2,
        each(traffic.messages),
        each(traffic.ants),
        each(traffic.adverts),
    );
}

#[test]
#[ignore = "a measurement"]
fn shape_with_the_defaults() {
    for topology in [Topology::Path, Topology::Grid, Topology::Hypercube, Topology::Star] {
        let mut world = grow(topology, 1024, 4);
        print_upkeep(&mut world, 500.0);
        let shape = Shape::of(&world);
        println!("  then: {shape}, bridge: {}", shape.has_bridge());
    }
}

#[test]
#[ignore = "a measurement"]
fn shape_as_in_the_paper() {
    for topology in [Topology::Path, Topology::Grid, Topology::Hypercube] {
        grow(topology, 1024, 6);
    }
    print_upkeep(&mut grow(Topology::Lan, 1281, 6), 100.0);
}

#[test]
#[ignore = "a measurement"]
fn shape_by_size() {
    for size in [5, 10, 50, 170, 400] {
        print_upkeep(&mut grow(Topology::Path, size, 4), 500.0);
    }
}

#[test]
#[ignore = "a measurement"]
fn ten_thousand_nodes() {
    print_upkeep(&mut grow(Topology::Path, 10_000, 4), 100.0);
}

#[test]
#[ignore = "a measurement"]
fn repair() {
    for percent in [30, 80] {
        let mut world = grow(Topology::Grid, 1024, 4);
        let mut nodes: Vec<_> = world.running().collect();
        world.random.shuffle(&mut nodes);
        nodes.iter().take(1024 * percent / 100).for_each(|&node| world.unplug(node));
        let time = world.time(100.0, |world| Shape::of(world).is_connected());
        world.run(200.0);
        println!("  {percent}% unplugged: connected after {time:?}; later {}", Shape::of(&world));
    }
    let mut world = grow(Topology::Grid, 1024, 4);
    world.nodes.iter_mut().skip(512).for_each(|node| node.side = 1);
    world.run(400.0);
    world.nodes.iter_mut().for_each(|node| node.side = 0);
    let time = world.time(100.0, |world| Shape::of(world).is_connected());
    world.run(500.0);
    println!("  partition healed: connected after {time:?}; later {}", Shape::of(&world));
}

#[test]
#[ignore = "a measurement"]
fn discovery() {
    let fresh = |seed| {
        let mut world = World::new(1024, INTERNET, seed);
        [100, 1024].into_iter().for_each(|one_in| label(&mut world, one_in));
        Topology::Path.start(&mut world);
        world
    };
    let report = |caches: &str, one_in: usize, count: usize, (times, messages): (Vec<f64>, f64)| {
        let (hits, median, most) = (times.len(), times[times.len() / 2], times[times.len() - 1]);
        println!(
            "{caches}, 1 in {one_in}: {hits} of {count} hit, {messages:.1} messages a query, \
             median {median:.1} s, at most {most:.1} s"
        );
    };
    let mut world = fresh(1);
    world.run(500.0);
    for one_in in [100, 1024] {
        report("warm", one_in, 300, search(&mut world, one_in, 300));
    }
    for one_in in [100, 1024] {
        let mut world = fresh(2);
        world.run(3.0);
        report("cold", one_in, 20, search(&mut world, one_in, 20));
    }
}

#[test]
#[ignore = "a measurement"]
fn small_communities() {
    for size in [5, 20, 50] {
        let mut world = World::new(size, LOOPBACK, 1);
        Topology::Path.start(&mut world);
        let joined = world.time(1.0, World::all_know_all);
        let mut slowest: f64 = 0.0;
        for node in 0..4 {
            world.run(30.3);
            world.unplug(node);
            let down = world.time(20.0, |world| world.all_see(node, Liveness::Down));
            slowest = slowest.max(down.unwrap());
        }
        println!("{size} nodes: met after {joined:?} s, a silent death known after {slowest} s");
    }
}
