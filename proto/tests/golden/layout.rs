//! The fixed fields and the variants of all that is sent keep their places.

use smartgrid_golden::{assert_laid_out_as, layout};
use smartgrid_proto::message::*;
use smartgrid_proto::wire::*;
use smartgrid_proto::*;

#[test]
fn every_frame_has_the_fields_and_variants_of_version_2() {
    let layouts = [
        layout::<ControlFrame>("control"),
        layout::<Hello>("hello"),
        layout::<HelloAnswer>("hello-answer"),
        layout::<JoinRequest>("join-request"),
        layout::<JoinAnswer>("join-answer"),
        layout::<ProbeRequest>("probe-request"),
        layout::<ProbeAnswer>("probe-answer"),
        layout::<Reached>("reached"),
        layout::<Pull>("pull"),
        layout::<PullAnswer>("pull-answer"),
        layout::<Inspect>("inspect"),
        layout::<Inspected>("inspected"),
        layout::<Page>("page"),
        layout::<Permit>(Permit::DOMAIN),
        layout::<Invite>("invite"),
        layout::<Advert>(Advert::DOMAIN),
        layout::<Agreement>(Agreement::DOMAIN),
        layout::<Certificate>(Certificate::DOMAIN),
        layout::<JobCertificate>(JobCertificate::DOMAIN),
        layout::<scripted::Release>(scripted::Release::DOMAIN),
        layout::<Revocation>(Revocation::DOMAIN),
        layout::<Endorsement>(Endorsement::DOMAIN),
        layout::<Warrant>(Warrant::DOMAIN),
    ];
    assert_laid_out_as("wire-2.txt", layouts.into_iter().flatten().collect());
}
