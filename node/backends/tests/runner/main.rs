//! Tests of the real runner, with real tasks. This binary also plays the runner, a daemon that
//! can be killed, and a task that makes system calls which a shell cannot.

mod cgroups;
mod confinement;
mod data;
mod disk;
mod elsewhere;
mod endings;
mod files;
mod guests;
mod host;
mod lanes;
mod leftovers;
mod limits;
mod ordinary;
mod output;
mod probe;
mod profiles;
mod site;
mod software;
mod survival;
mod world;

use libtest_mimic::{Arguments, Trial};

/// Makes a trial of each of these asynchronous functions.
macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        vec![$(libtest_mimic::Trial::test(stringify!($test), || {
            crate::block_on($test());
            Ok(())
        })),*]
    };
}
pub(crate) use trials;

fn block_on(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test);
}

fn main() {
    smartgrid_backends::play_part_if_asked();
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [part, words @ ..] if part == probe::PART => probe::play(words),
        [part, base] if part == survival::DAEMON => block_on(survival::play_daemon(base.as_ref())),
        [part, dir] if part == smartgrid_backends::PILOT => {
            block_on(async { smartgrid_backends::serve_as_pilot(dir.into()).await.unwrap() })
        }
        _ => {
            let all = [
                world::all,
                ordinary::all,
                guests::all,
                disk::all,
                host::all,
                files::all,
                data::all,
                elsewhere::all,
                software::all,
                endings::all,
                lanes::all,
                leftovers::all,
                survival::all,
                confinement::all,
                limits::all,
                cgroups::all,
                output::all,
                profiles::all,
            ];
            let trials: Vec<Trial> = all.into_iter().flat_map(|all| all()).collect();
            libtest_mimic::run(&Arguments::from_args(), trials).exit()
        }
    }
}
