//! Meeting the nodes of other releases.

use libp2p::core::upgrade::UpgradeInfo;
use smartgrid_proto::wire::ControlFrame;
use smartgrid_proto::{Invite, Voucher};
use tokio::sync::mpsc::UnboundedReceiver;

use super::mock::Mock;
use super::*;
use crate::listen::listen;
use crate::swarm_driver::{Members, Notice, SwarmDriver};
use crate::versions::{VersionMismatch, WireVersion};
use crate::{JoinError, frame, join};

const OLDER: WireVersion = WireVersion(WireVersion::OURS.0 - 1);
const NEWER: WireVersion = WireVersion(WireVersion::OURS.0 + 1);

/// The member of seed 9, which listens.
struct Other {
    _swarm_driver: SwarmDriver,
    _notices: UnboundedReceiver<Notice>,
    advert: Signed<Advert>,
}

impl Other {
    async fn start(version: WireVersion) -> Self {
        let (swarm_driver, notices) =
            SwarmDriver::speaking(version, &key(9), false, Members::default());
        let bound = listen(&swarm_driver, &"127.0.0.1:0".parse().unwrap()).await.unwrap();
        let advert = advert(9, vec![bound[0].into()], Vec::new());
        Self { _swarm_driver: swarm_driver, _notices: notices, advert }
    }
}

#[test]
fn streams_are_accepted_under_the_names_of_version_2() {
    let names = ["control", "join", "files", "api", "probe", "inspect"]
        .map(|it| format!("/smartgrid/{it}/2"));
    assert_eq!(WireVersion::OURS.protocol_info().map(|it| it.as_ref().to_owned()), names);
}

#[tokio::test]
async fn a_caller_learns_at_once_which_of_the_two_is_older() {
    for (version, mismatch) in [(OLDER, VersionMismatch::Older), (NEWER, VersionMismatch::Newer)] {
        let ([a], other) = (community().await, Other::start(version).await);
        a.network.introduce(&other.advert);
        at_once(a.network.open_api(id(9))).await.unwrap_err();
        assert_eq!(a.network.version_mismatch(id(9)), Some(mismatch));
    }
}

#[tokio::test]
async fn an_inviter_of_another_version_is_not_taken_for_unreachable() {
    let inviter = Other::start(NEWER).await;
    let invite = Invite {
        community: key(0).public(),
        inviter: id(9),
        addresses: inviter.advert.addresses.clone(),
        others: Vec::new(),
        voucher: Voucher([0; 16]),
    };
    let joined = at_once(join(&key(1), &invite, "new".parse().unwrap())).await;
    assert!(matches!(joined, Err(JoinError::Version(VersionMismatch::Newer))), "{joined:?}");
}

#[tokio::test]
async fn a_kind_of_message_from_a_later_release_is_skipped() {
    let [mut a] = community().await;
    let (_mock, mut control) = Mock::member(9, &a).await;
    let unknown_variant = 200_u8;
    frame::write(&mut control, &unknown_variant).await.unwrap();
    frame::write(&mut control, &ControlFrame::Message(numbered(7))).await.unwrap();
    assert!(matches!(a.next().await, Event::Message { message, .. } if message == numbered(7)));
}
