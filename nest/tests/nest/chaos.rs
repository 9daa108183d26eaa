//! Every kind of fault at once, then none, and the community must be whole again.

use smartgrid_datastore::meet::Liveness;

use crate::shape::Shape;
use crate::world::{INTERNET, World};

fn strike(world: &mut World) {
    let node = world.random.usize(..world.nodes.len());
    let is_running = world.running().any(|other| other == node);
    match world.random.u8(..4) {
        _ if !is_running => world.start(node),
        0 => world.kill(node),
        1 => world.unplug(node),
        2 => world.leave(node),
        _ => world.nodes[node].side ^= 1,
    }
}

#[test]
fn a_community_recovers_from_any_mix_of_faults() {
    for seed in 0..8 {
        let size = 2 + seed as usize * 5 % 23;
        let mut world = World::new(size, INTERNET, seed);
        world.start_as_chain();
        world.run(2.0);
        world.loss = 0.2;
        for _ in 0..40 {
            strike(&mut world);
            let pause = world.random.f64().powi(4) * 10.0;
            world.run(pause);
        }
        world.loss = 0.0;
        world.nodes.iter_mut().for_each(|node| node.side = 0);
        world.run(130.0);

        let running: Vec<_> = world.running().collect();
        for &node in &running {
            for other in (0..size).filter(|&other| other != node) {
                let is_up = world.sees(node, other, Liveness::Up);
                assert_eq!(is_up, running.contains(&other), "seed {seed}: {node} on {other}");
            }
        }
        if !running.is_empty() {
            let shape = Shape::of(&world);
            let is_linked = shape.least_degree() >= 4.min(running.len() - 1);
            assert!(shape.is_connected() && is_linked, "seed {seed}");
        }
    }
}
