//! Meeting the nodes of later releases.

use libp2p::core::upgrade::UpgradeInfo;
use smartgrid_proto::wire::{ControlFrame, Hello, HelloAnswer, Protocol};
use smartgrid_proto::{Invite, Voucher};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::compat::FuturesAsyncReadCompatExt;

use super::mock::Mock;
use super::*;
use crate::listen::listen;
use crate::swarm_driver::{Members, Notice, SwarmDriver};
use crate::versions::{NoCommonVersion, Versions};
use crate::{JoinError, frame, join};

const NEWER: Versions = Versions(&[2, 1]);
const NEWER_ONLY: Versions = Versions(&[3, 2]);

/// The member of seed 9, which listens.
struct Later {
    _swarm_driver: SwarmDriver,
    notices: UnboundedReceiver<Notice>,
    advert: Signed<Advert>,
}

impl Later {
    async fn start(versions: Versions) -> Self {
        let (swarm_driver, notices) =
            SwarmDriver::speaking(versions, &key(9), false, Members::default());
        let bound = listen(&swarm_driver, &"127.0.0.1:0".parse().unwrap()).await.unwrap();
        let advert = advert(9, vec![bound[0].into()], Vec::new());
        Self { _swarm_driver: swarm_driver, notices, advert }
    }
}

#[test]
fn streams_are_accepted_under_the_names_of_version_1() {
    let accepted = Versions::OURS.protocol_info();
    for name in [
        "/smartgrid/control/1",
        "/smartgrid/join/1",
        "/smartgrid/files/1",
        "/smartgrid/api/1",
        "/smartgrid/probe/1",
    ] {
        assert!(accepted.iter().any(|it| it.as_ref() == name), "{name}");
    }
}

#[tokio::test]
async fn a_newer_peer_that_calls_falls_back_to_version_1() {
    let [mut a] = community().await;
    let newer = Mock::speaking(NEWER, 9, &a).await;
    let (answer, mut control) = newer.greet(credentials(9)).await.unwrap();
    answer.unwrap();
    frame::write(&mut control, &ControlFrame::Message(numbered(7))).await.unwrap();
    assert_eq!(a.message().await, numbered(7));
}

#[tokio::test]
async fn a_newer_peer_that_is_called_answers_in_version_1() {
    let ([a], mut newer) = (community().await, Later::start(NEWER).await);
    a.network.introduce(&newer.advert);
    a.network.send(id(9), numbered(7));

    let Some(Notice::Inbound(inbound)) = in_time(newer.notices.recv()).await else { panic!() };
    assert_eq!(inbound.protocol, Protocol::Control);
    let mut control = inbound.stream.compat();
    let hello: Hello = frame::read(&mut control, frame::MAX_OPENING).await.unwrap();
    let answer = HelloAnswer::Ok(Hello { credentials: credentials(9), ..hello });
    frame::write(&mut control, &answer).await.unwrap();
    let heard: ControlFrame = in_time(frame::read(&mut control, frame::MAX_OPENING)).await.unwrap();
    assert_eq!(heard, ControlFrame::Message(numbered(7)));
}

#[tokio::test]
async fn either_end_is_told_at_once_that_there_is_no_common_version() {
    let ([a], later) = (community().await, Later::start(NEWER_ONLY).await);
    a.network.introduce(&later.advert);
    let why = at_once(a.network.open_api(id(9))).await.unwrap_err();
    assert_eq!(why.to_string(), NoCommonVersion.to_string());

    let caller = Mock::speaking(NEWER_ONLY, 8, &a).await;
    assert!(NoCommonVersion::caused(&at_once(caller.open(Protocol::Control)).await.unwrap_err()));
}

#[tokio::test]
async fn an_inviter_with_no_common_version_is_not_taken_for_unreachable() {
    let inviter = Later::start(NEWER_ONLY).await;
    let invite = Invite {
        community: key(0).public(),
        inviter: id(9),
        addresses: inviter.advert.addresses.clone(),
        others: Vec::new(),
        voucher: Voucher([0; 16]),
    };
    let joined = at_once(join(&key(1), &invite, "new".parse().unwrap())).await;
    assert!(matches!(joined, Err(JoinError::NoCommonVersion)), "{joined:?}");
}

#[tokio::test]
async fn a_frame_that_version_1_lacks_costs_its_sender_that_link_and_no_more() {
    let [mut a] = community().await;
    let (mock, mut control) = Mock::member(9, &a).await;
    let unknown_variant = 200_u8;
    frame::write(&mut control, &unknown_variant).await.unwrap();
    assert!(matches!(at_once(a.next()).await, Event::Disconnected(site) if site == id(9)));

    let (_, mut control) = mock.greet(credentials(9)).await.unwrap();
    frame::write(&mut control, &ControlFrame::Message(numbered(7))).await.unwrap();
    assert_eq!(a.message().await, numbered(7));
}
