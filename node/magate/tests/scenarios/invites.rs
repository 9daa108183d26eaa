//! Who gets a certificate.

use smartgrid_magate::Terms;
use smartgrid_proto::message::{JoinRefusal, JoinRequest};
use smartgrid_proto::{Keypair, Revocations, SiteId, Timestamp, Voucher};

use crate::world::{World, cores};

const VOUCHER: Voucher = Voucher([1; 16]);

fn inviter(uses: u32) -> World {
    let mut world = World::new([0, 0].map(cores));
    world.with(0, |magate, store, _| {
        magate.invite(
            store,
            VOUCHER,
            Terms { expires: Timestamp(100), uses, delegate: false },
            None,
        )
    });
    world
}

fn join(
    world: &mut World,
    voucher: Voucher,
    key: u8,
    name: &str,
    at: u64,
) -> Result<smartgrid_proto::Credentials, JoinRefusal> {
    let site = SiteId(Keypair::from_seed([key; 32]).public());
    let request = JoinRequest { voucher, name: name.parse().unwrap() };
    world
        .with(0, |magate, store, _| magate.admit(store, site, request, Timestamp(at)).unwrap())
        .map(|it| it.0)
}

#[test]
fn an_invite_must_be_known_fresh_and_not_used_up() {
    let world = &mut inviter(1);
    assert_eq!(join(world, Voucher([2; 16]), 10, "a", 0), Err(JoinRefusal::Unknown));
    assert_eq!(join(world, VOUCHER, 10, "a", 100), Err(JoinRefusal::Expired));
    let credentials = join(world, VOUCHER, 10, "a", 99).unwrap();
    assert!(!credentials.certificate().inviter);
    assert_eq!(join(world, VOUCHER, 11, "b", 0), Err(JoinRefusal::UsedUp));
    assert_eq!(join(world, VOUCHER, 10, "a", 0), Ok(credentials), "the answer may have been lost");
}

#[test]
fn a_taken_name_is_refused_and_costs_no_use() {
    let world = &mut inviter(2);
    join(world, VOUCHER, 10, "a", 0).unwrap();
    for taken in ["a", "s0", "s1"] {
        assert_eq!(join(world, VOUCHER, 11, taken, 0), Err(JoinRefusal::NameTaken));
    }
    assert!(join(world, VOUCHER, 11, "b", 0).is_ok());
}

#[test]
fn a_member_cannot_become_an_inviter_with_an_invite_that_another_has_used_up() {
    let (world, delegating) = (&mut inviter(1), Voucher([2; 16]));
    world.with(0, |magate, store, _| {
        magate.invite(
            store,
            delegating,
            Terms { expires: Timestamp(100), uses: 1, delegate: true },
            None,
        )
    });
    join(world, VOUCHER, 10, "a", 0).unwrap();
    assert!(join(world, delegating, 11, "b", 0).unwrap().certificate().inviter);
    assert_eq!(join(world, delegating, 10, "a", 0), Err(JoinRefusal::UsedUp));
}

#[test]
fn a_revocation_withdraws_the_invite_of_that_site_and_no_other() {
    let (world, other) = (&mut inviter(5), Voucher([2; 16]));
    world.with(0, |magate, store, _| {
        magate.invite(
            store,
            other,
            Terms { expires: Timestamp(100), uses: 5, delegate: false },
            None,
        )
    });
    let out = join(world, VOUCHER, 10, "a", 0).unwrap();
    join(world, other, 11, "b", 0).unwrap();
    let root = Keypair::from_seed([99; 32]);
    let revocation = root.sign(Revocations::default().draft(out, [].into(), root.public()));
    world.with(0, |magate, store, now| magate.revoked(store, now, &revocation, &[]));

    assert_eq!(join(world, VOUCHER, 12, "a", 0), Err(JoinRefusal::Unknown));
    assert!(join(world, other, 12, "a", 0).is_ok());
    assert_eq!(join(world, VOUCHER, 13, "c", 0), Err(JoinRefusal::Unknown));
}
