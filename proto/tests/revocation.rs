//! Who is a member, given some revocations.

use smartgrid_proto::{
    Credentials, Hash, Keypair, Revocation, Revocations, Signed, SiteId, Untrusted,
};

#[derive(Clone)]
struct Site {
    key: Keypair,
    credentials: Credentials,
}

fn key(name: &str) -> Keypair {
    Keypair::from_seed(Hash::of(name.as_bytes()).0)
}

fn founder() -> Site {
    let id = SiteId(key("founder").public());
    let credentials = Credentials::found(&key("root"), id, "founder".parse().unwrap());
    Site { key: key("founder"), credentials }
}

impl Site {
    fn id(&self) -> SiteId {
        SiteId(self.key.public())
    }

    fn invite(&self, name: &str) -> Site {
        let id = SiteId(key(name).public());
        let credentials = self.credentials.admit(&self.key, id, name.parse().unwrap(), true);
        Site { key: key(name), credentials }
    }
}

fn revoke(known: &Revocations, by: &Keypair, site: &Site, spared: &[&Site]) -> Signed<Revocation> {
    let spared = spared.iter().map(|site| site.id()).collect();
    by.sign(known.draft(site.credentials.clone(), spared, by.public()))
}

fn insert(known: &mut Revocations, new: &Signed<Revocation>) -> Result<bool, Untrusted> {
    known.insert(key("root").public(), new)
}

fn enact(
    known: &mut Revocations,
    by: &Site,
    site: &Site,
    spared: &[&Site],
) -> Result<bool, Untrusted> {
    let new = revoke(known, &by.key, site, spared);
    insert(known, &new)
}

fn members<const N: usize>(known: &Revocations, sites: [&Site; N]) -> [bool; N] {
    sites.map(|site| known.admits(&site.credentials))
}

#[test]
fn only_the_root_key_a_sites_inviters_and_the_site_itself_revoke_it() {
    let (inviter, other) = (founder().invite("inviter"), founder().invite("other"));
    let site = inviter.invite("site");
    for by in [&key("root"), &founder().key, &inviter.key, &site.key] {
        let mut known = Revocations::default();
        let revocation = revoke(&known, by, &site, &[]);
        assert_eq!(insert(&mut known, &revocation), Ok(true));
        assert_eq!(insert(&mut known, &revocation), Ok(false));
        assert_eq!(members(&known, [&site, &inviter, &other]), [false, true, true]);
    }
    let mut known = Revocations::default();
    assert_eq!(enact(&mut known, &other, &site, &[]), Err(Untrusted::NotEntitled));
    assert_eq!(enact(&mut known, &site, &inviter, &[]), Err(Untrusted::NotEntitled));
    let genuine = revoke(&known, &inviter.key, &site, &[]);
    let forged = other.key.sign((*genuine).clone());
    assert_eq!(insert(&mut known, &forged), Err(Untrusted::BadSignature));
    assert_eq!(known.insert(key("elsewhere").public(), &genuine), Err(Untrusted::OtherCommunity));
}

#[test]
fn an_inviter_gains_nothing_by_certifying_the_keys_above_its_victim() {
    let (rogue, victim) = (founder().invite("rogue"), founder().invite("victim"));
    // The victim's certificate here is the genuine one, byte for byte.
    let grafted = rogue.invite("founder").invite("victim");
    assert_eq!(grafted.credentials.certificate(), victim.credentials.certificate());
    let mut known = Revocations::default();
    enact(&mut known, &rogue, &grafted, &[]).unwrap();
    enact(&mut known, &rogue, &rogue.invite("root").invite("founder"), &[]).unwrap();
    assert_eq!(members(&known, [&founder(), &victim]), [true, true]);
}

#[test]
fn the_sites_of_a_revoked_inviter_fall_with_it_unless_spared() {
    let inviter = founder().invite("inviter");
    let (spared, other) = (inviter.invite("spared"), inviter.invite("other"));
    let mut known = Revocations::default();
    enact(&mut known, &founder(), &inviter, &[&spared]).unwrap();
    assert_eq!(members(&known, [&spared, &spared.invite("a")]), [true, true]);
    assert_eq!(members(&known, [&inviter, &other, &other.invite("b")]), [false; 3]);
}

#[test]
fn a_revoked_signer_revokes_no_more_and_its_earlier_revocations_hold_in_any_order() {
    let inviter = founder().invite("inviter");
    let spared = inviter.invite("spared");
    let (early, late) = (spared.invite("early"), spared.invite("late"));
    let mut known = Revocations::default();
    enact(&mut known, &inviter, &early, &[]).unwrap();
    enact(&mut known, &founder(), &inviter, &[&spared]).unwrap();
    let too_late = revoke(&known, &inviter.key, &late, &[]);
    assert_eq!(insert(&mut known, &too_late), Err(Untrusted::Revoked));

    let resignation = revoke(&known, &inviter.key, &inviter, &[]);
    let mut all: Vec<_> = known.iter().cloned().chain([too_late, resignation]).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        random.shuffle(&mut all);
        let mut other = Revocations::default();
        // A second round stands for the next handshake.
        all.iter().chain(known.iter()).for_each(|it| _ = insert(&mut other, it));
        assert_eq!(members(&other, [&inviter, &early, &spared, &late]), [false, false, true, true]);
        assert_eq!(other.digest(), known.digest());
    }
}

#[test]
fn a_site_that_has_revoked_itself_cannot_change_whom_it_spared_but_its_inviter_can() {
    let inviter = founder().invite("inviter");
    let (a, b) = (inviter.invite("a"), inviter.invite("b"));
    let mut known = Revocations::default();
    enact(&mut known, &inviter, &inviter, &[&a]).unwrap();
    assert_eq!(enact(&mut known, &inviter, &inviter, &[]), Err(Untrusted::Revoked));
    assert_eq!(members(&known, [&a, &b]), [true, false]);
    enact(&mut known, &founder(), &inviter, &[&b]).unwrap();
    assert_eq!(members(&known, [&inviter, &a, &b]), [false, false, true]);
}

#[test]
fn an_inviter_that_fills_the_table_can_still_be_revoked_which_frees_it() {
    let (rogue, honest) = (founder().invite("rogue"), founder().invite("honest"));
    let mut known = Revocations::default();
    let mut padded = |number: u32, padding: u32| {
        let site = rogue.invite(&format!("s{number}"));
        let mut draft = known.draft(site.credentials, [].into(), rogue.key.public());
        draft.upheld = (0..padding).map(|it| Hash::of(&it.to_be_bytes())).collect();
        insert(&mut known, &rogue.key.sign(draft))
    };
    assert_eq!(padded(0, 9000), Err(Untrusted::Oversized));
    for padding in [7000, 200, 0] {
        let refusal = (0..100).find_map(|number| padded(number, padding).err());
        assert_eq!(refusal, Some(Untrusted::TooMany));
    }
    assert!(known.iter().map(Signed::encoded_len).sum::<usize>() <= Revocations::MAX_BYTES);

    enact(&mut known, &founder(), &rogue, &[]).unwrap();
    let upholds_nothing = revoke(&Revocations::default(), &founder().key, &rogue, &[]);
    insert(&mut known, &upholds_nothing).unwrap();
    assert_eq!(enact(&mut known, &honest, &honest.invite("site"), &[]), Ok(true));
    assert_eq!(known.iter().count(), 3);
}
