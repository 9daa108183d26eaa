//! Dialling back.

use smartgrid_proto::wire::{ProbeRequest, Protocol};
use tokio::net::TcpSocket;

use super::mock::{Mock, ends_in_silence};
use super::*;
use crate::frame;
use crate::probe::PER_MEMBER;

#[tokio::test]
async fn a_probe_tells_which_addresses_lead_to_this_very_node() {
    let [a, mut b, other] = community().await;
    let deaf = TcpSocket::new_v4().unwrap();
    deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let expected = vec![
        (deaf.local_addr().unwrap().into(), false),
        (a.advert.addresses[0].clone(), true),
        (other.advert.addresses[0].clone(), false),
    ];
    let own = advert(1, expected.iter().map(|it| it.0.clone()).collect(), Vec::new());
    a.network.send(b.id, payload(&own, NestPayload::Linked));
    b.message().await;

    let probe = a.network.probe(b.id).await.unwrap();
    assert_eq!(probe.addresses, expected);
    assert!(u128::from(probe.clock_ahead_ms.unsigned_abs()) <= probe.round_trip.as_millis() + 2);
    assert!(b.events.try_recv().is_err());
}

#[tokio::test]
async fn a_member_that_probes_too_often_is_refused_and_another_is_not() {
    let [a, b, other] = community().await;
    for _ in 0..PER_MEMBER {
        a.network.probe(b.id).await.unwrap();
    }
    assert!(a.network.probe(b.id).await.unwrap_err().to_string().contains("too often"));
    other.network.probe(b.id).await.unwrap();
}

#[tokio::test]
async fn a_member_is_dialled_back_only_at_addresses_that_it_has_signed_as_its_own() {
    let [a, other] = pair().await;
    let (mock, _control) = Mock::member(9, &a).await;
    let unsigned = key(8).sign((*advert(9, other.advert.addresses.clone(), Vec::new())).clone());
    for advert in [other.advert.clone(), unsigned] {
        let mut stream = mock.open(Protocol::Probe).await.unwrap();
        frame::write(&mut stream, &ProbeRequest { advert }).await.unwrap();
        ends_in_silence(&mut stream).await;
    }
}
