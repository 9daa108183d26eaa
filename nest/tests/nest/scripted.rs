//! Scripted ants in a community: what they can do, and what stops them.

use std::collections::BTreeSet;
use std::sync::Arc;

use smartgrid_datastore::meet::scripted::{
    Leads, OwnReleases, ReleaseOutcome, Releases, Trust, Trusted,
};
use smartgrid_datastore::meet::{Search, Searches};
use smartgrid_nest::Effect;
use smartgrid_proto::message::scripted::{
    AntMessage, AntPayload, Arrival, Budget, MishapKind, Release, ScriptValue,
};
use smartgrid_proto::message::{NestMessage, NestPayload};
use smartgrid_proto::{Credentials, Keypair, Needs, Query, Signed, SiteId, Size, Span, Stamp};
use smartgrid_script::Terms;

use crate::world::{INTERNET, LOOPBACK, World};

const CENSUS: &str = include_str!("../../../examples/ants/census.rhai");
const BOMB: &str =
    "fn visit(state) { for site in neighbours() { clone(site, 1); clone(site, 2); } }";

fn terms(hops: Option<u64>, seconds: Option<u64>) -> Terms {
    Terms::new(hops, seconds.map(Span::from_secs)).unwrap()
}

impl World {
    fn draft(&mut self, home: usize, source: &str, Terms { budget, lifetime }: Terms) -> Release {
        let advert = &mut self.nodes[home].advert;
        let (signer, stamp) = (advert.credentials.clone(), advert.version.advance());
        Release { signer, stamp, source: source.into(), arguments: [].into(), budget, lifetime }
    }

    fn begin(&mut self, home: usize, source: &str, terms: Terms) -> Stamp {
        let release = self.draft(home, source, terms);
        let (stamp, signed) = (release.stamp, self.nodes[home].key.sign(release));
        self.write(home, |store| store.set::<Releases>(stamp, signed));
        stamp
    }

    fn end(&mut self, home: usize, stamp: Stamp) -> Arc<ReleaseOutcome> {
        let end = |world: &Self| world.store(home).row::<OwnReleases>(&stamp)?.outcome.clone();
        self.within(100.0, |world| end(world).is_some());
        end(self).unwrap()
    }

    fn release(&mut self, home: usize, source: &str, terms: Terms) -> Arc<ReleaseOutcome> {
        let stamp = self.begin(home, source, terms);
        self.end(home, stamp)
    }

    /// Node 0 hands node 1 an ant of its own making, and gets this answer at once, if any.
    fn smuggle(
        &mut self,
        release: &Signed<Release>,
        sequence: u64,
        budget: Budget,
    ) -> Option<AntPayload> {
        let (release, state) =
            (release.clone(), ScriptValue { json: "{}".into(), sites: Vec::new() });
        let arrival =
            Arrival { release, state, depth: 1, budget, time_left: Span::from_secs(99_999) };
        let ant_message = AntMessage {
            ant: Stamp { boot: 9, sequence },
            turn: 0,
            payload: AntPayload::Arrive(arrival),
        };
        let links = self.neighbours(0).iter().map(|&node| self.nodes[node].id.tag()).collect();
        let message = NestMessage {
            sender: self.advert(0),
            links,
            payload: NestPayload::Scripted(ant_message.into()),
        };
        self.tell(1, 0, message).into_iter().find_map(|effect| match effect {
            Effect::Send {
                message: NestMessage { payload: NestPayload::Scripted(it), .. },
                ..
            } => Some(it.payload),
            _ => None,
        })
    }
}

fn reports(end: &ReleaseOutcome) -> Vec<String> {
    Vec::from_iter(end.results.reports.iter().map(|it| format!("{} {}", it.site, it.json)))
}

#[track_caller]
fn assert_mishap(end: &ReleaseOutcome, fate: MishapKind, reason: &str) {
    let mishaps = &end.results.mishaps;
    assert!(mishaps.iter().any(|it| it.fate == fate && it.reason.contains(reason)), "{mishaps:?}");
}

fn is_refused(answer: Option<AntPayload>, why: &str) -> bool {
    matches!(answer, Some(AntPayload::Refused(reason)) if reason.contains(why))
}

#[test]
fn a_census_counts_each_site_once_with_sites_that_dial_out_and_messages_lost_and_repeated() {
    let mut world = World::new(80, INTERNET, 1);
    (70..80).for_each(|node| world.nodes[node].advert.addresses.clear());
    (0..80).for_each(|node| world.join(node, (node > 0).then_some(node / 2)));
    world.run(60.0);
    for (home, loss) in [(0, 0.0), (79, 0.0), (40, 0.03)] {
        world.loss = loss;
        let end = world.release(home, CENSUS, terms(None, None));
        let sites = BTreeSet::from_iter(end.results.reports.iter().map(|it| &it.site));
        assert_eq!((end.results.reports.len(), sites.len()), (80, 80), "{:?}", end.results.mishaps);
    }
}

#[test]
fn a_budget_that_just_suffices_reaches_the_ants_that_need_it() {
    let mut world = World::settled(60, LOOPBACK, 2);
    let links: usize = (0..60).map(|node| world.neighbours(node).len()).sum();
    let end = world.release(0, CENSUS, terms(Some(links as u64), None));
    assert_eq!((end.results.reports.len(), &end.results.mishaps[..]), (60, &[][..]));
    assert_eq!(end.spent.hops + 1, end.results.visits);
}

#[test]
fn clones_share_their_parent_s_hops_operations_and_reports() {
    let mut world = World::settled(12, LOOPBACK, 3);
    let end = world.release(0, BOMB, terms(Some(500), None));
    assert_eq!((end.spent.hops, end.results.visits), (500, 501));
    assert_mishap(&end, MishapKind::Stopped, "used up its hops");

    let (mut few, talker) = (terms(None, None), BOMB.replace("{ for", "{ report(state); for"));
    few.budget.report_bytes = 5000;
    let end = world.release(0, &talker, few);
    assert!(end.results.reports.iter().map(|it| it.size()).sum::<u64>() <= 5000);
    assert_mishap(&end, MishapKind::Stopped, "room for reports");

    few.budget = Budget { operations: 30_000, ..terms(None, None).budget };
    let end = world.release(0, BOMB, few);
    assert!((10_000..=30_000).contains(&end.spent.operations), "{:?}", end.spent);
    assert_mishap(&end, MishapKind::Stopped, "used up its operations");
}

#[test]
fn a_wanderer_ends_with_its_lifetime_or_its_way() {
    let wanderer = "fn visit(state) { migrate(neighbours()[random(4)], state); }";
    let mut world = World::settled(8, INTERNET, 4);
    assert_mishap(
        &world.release(0, wanderer, terms(None, Some(3))),
        MishapKind::Stopped,
        "lifetime",
    );
    assert_mishap(&world.release(0, wanderer, terms(None, None)), MishapKind::Stopped, "256 hops");
}

#[test]
fn an_ant_is_told_when_it_cannot_migrate_and_goes_on() {
    let source = "fn visit(state) {
            if state.is_empty() { for site in neighbours() { clone(site, #{ n: 7 }); } }
        }
        fn failed(state, site, reason) { report(`${state.n} ${site}: ${reason}`); }";
    let mut world = World::settled(4, LOOPBACK, 5);
    world.write(1, |store| {
        store.set::<Trusted>((), Trust { is_enabled: false, ..Trust::default() })
    });
    world.unplug(2);
    let end = world.release(0, source, terms(None, None));
    let expected = [
        r#"n0 "7 n1: the site runs no scripted ants; see `enabled` under [ants]""#,
        r#"n0 "7 n2: the site does not answer""#,
    ];
    assert_eq!(reports(&end), expected);
    assert_mishap(&end, MishapKind::Refused, "runs no scripted ants");
    assert_mishap(&end, MishapKind::Lost, "does not answer");
}

#[test]
fn a_release_ends_although_a_nest_dies_under_its_ants() {
    let mut world = World::settled(8, INTERNET, 6);
    let stamp = world.begin(0, BOMB, terms(Some(1000), None));
    world.run(0.15);
    world.kill(world.neighbours(0)[0]);
    assert_mishap(&world.end(0, stamp), MishapKind::Lost, "does not answer");
}

#[test]
fn notes_are_for_one_species_of_one_signer_and_expire() {
    let counter = "fn visit(state) {
        if state.is_empty() && here().name != `n1` { migrate(neighbours()[0], #{ a: 1 }); return; }
        let count = (note(`count`) ?? 0) + 1; keep(`count`, count, 30); report(count); }";
    let mut world = World::settled(2, LOOPBACK, 7);
    let count = |world: &mut World, home, source: &str| {
        reports(&world.release(home, source, terms(None, None))).concat()
    };
    assert_eq!([0, 0, 1].map(|home| count(&mut world, home, counter)), ["n1 1", "n1 2", "n1 1"]);
    assert_eq!(count(&mut world, 0, &format!("{counter} ")), "n1 1");
    world.run(30.0);
    assert_eq!(count(&mut world, 0, counter), "n1 1");
}

#[test]
fn a_run_that_fails_does_nothing_and_one_that_ends_well_reaches_the_magate() {
    let mut world = World::settled(2, LOOPBACK, 8);
    let teller = "fn visit(state) { tell(neighbours()[0]); report(1); }";
    let end =
        world.release(0, &teller.replace("report(1);", "report(1); loop {}"), terms(None, None));
    assert_eq!((reports(&end).len(), world.store(0).count::<Leads>()), (0, 0));
    assert_mishap(&end, MishapKind::Stopped, "it takes more than 20000 operations");
    world.release(0, teller, terms(None, None));
    assert_eq!(world.store(0).row::<Leads>(&world.nodes[1].id), Some(&world.advert(1)));
}

#[test]
fn a_nest_runs_only_what_a_signer_that_it_trusts_has_signed() {
    let (mut world, budget) = (World::settled(2, LOOPBACK, 9), terms(None, None).budget);
    let (own, stranger) = (world.nodes[0].key.clone(), Keypair::from_seed([7; 32]));
    let release = world.draft(0, "fn visit(state) {}", terms(None, None));
    assert!(is_refused(
        world.smuggle(&stranger.sign(release.clone()), 1, budget),
        "no valid signature"
    ));

    let id = SiteId(stranger.public());
    let name = || "stranger".parse().unwrap();
    let outsider = Credentials::found(&stranger, id, name());
    let forged = stranger.sign(Release { signer: outsider, ..release.clone() });
    assert!(is_refused(world.smuggle(&forged, 2, budget), "no valid signature"));

    let member = release.signer.admit(&own, id, name(), false);
    let of_member = stranger.sign(Release { signer: member, ..release.clone() });
    assert!(is_refused(world.smuggle(&of_member, 3, budget), "does not trust"));

    let trust = Trust { inviters: false, sites: [id].into(), ..Trust::default() };
    world.write(1, |store| store.set::<Trusted>((), trust));
    assert!(matches!(world.smuggle(&of_member, 4, budget), Some(AntPayload::Back(_))));
    assert!(is_refused(world.smuggle(&own.sign(release), 5, budget), "does not trust"));
}

#[test]
fn a_release_that_is_replayed_with_any_budget_gets_one_share_of_a_nest_for_good() {
    let mut world = World::settled(2, LOOPBACK, 10);
    let release = world.draft(0, "fn visit(state) {}", terms(Some(1), None));
    let release = world.nodes[0].key.sign(release);
    let endless = Budget { hops: u64::MAX, operations: u64::MAX, report_bytes: u64::MAX };
    let mut runs = 0;
    for sequence in 0..300 {
        match world.smuggle(&release, sequence, endless) {
            Some(AntPayload::Back(back)) => runs += u32::from(back.unspent.hops <= 65_536),
            other => assert!(is_refused(other, "has had its share")),
        }
    }
    assert_eq!(runs, 256);

    world.run(700.0);
    assert!(is_refused(world.smuggle(&release, 301, endless), "the release is over"));
    world.kill(1);
    world.start(1);
    assert!(is_refused(world.smuggle(&release, 302, endless), "the release is over"));
}

#[test]
fn a_flood_of_visits_gets_so_many_operations_a_round_and_so_many_in_all() {
    let (mut world, budget) = (World::settled(2, LOOPBACK, 11), terms(None, None).budget);
    let release = world.draft(0, "fn visit(state) { loop {} }", terms(None, None));
    let release = world.nodes[0].key.sign(release);
    let at_once = (0..100).filter_map(|sequence| world.smuggle(&release, sequence, budget)).count();
    assert_eq!(at_once, 10);

    world.run(8.0);
    let reason = |sequence| match world.smuggle(&release, sequence, budget) {
        Some(AntPayload::Back(back)) => back.results.mishaps[0].reason.clone(),
        other => panic!("{other:?}"),
    };
    let ran = (0..100).map(reason).filter(|it| it.contains("more than 20000 operations")).count();
    assert_eq!(ran, 50);
}

#[test]
fn no_message_crashes_a_nest_or_keeps_the_others_apart() {
    smartgrid_golden::with_seeds(6, |seed| {
        let mut world = World::settled(7, LOOPBACK, seed);
        world.liar = Some(0);
        for round in 0..40 {
            let node = world.random.usize(..3);
            let needs =
                Needs { cores: 4 + round % 2, memory: Size(round.into()), ..Needs::default() };
            world.write(node, |store| {
                store.set::<Searches>(Query::Capable(needs), Search { round })
            });
            world.advertise(node, |advert| advert.load.running = round);
            match round % 8 {
                0 => drop(world.begin(node, BOMB, terms(Some(60), Some(5)))),
                4 => {
                    world.leave(0);
                    world.start(0);
                }
                _ => {}
            }
            world.run(1.0);
        }
        world.kill(0);
        world.within(100.0, World::all_know_all);
    });
}
