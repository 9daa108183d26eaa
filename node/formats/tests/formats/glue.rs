//! Adverts as GLUE 2.0.

use serde_json::{Value, json};
use smartgrid_formats::sites_as_glue;
use smartgrid_proto::{
    Advert, Capacity, Credentials, Keypair, Load, SiteId, Size, Stamp, Timestamp,
};

/// Two sites, of which the second is down.
fn document() -> Value {
    let [up, down] = [1, 2].map(|seed| {
        let key = Keypair::from_seed([seed; 32]);
        Advert {
            credentials: Credentials::found(&key, SiteId(key.public()), "lab".parse().unwrap()),
            version: Stamp::default(),
            addresses: Vec::new(),
            relays: Vec::new(),
            capacity: Capacity {
                cores: 4,
                memory: Size(2_000_000_000),
                apps: ["blast".into(), "blast/2.1".into()].into(),
                ..Capacity::default()
            },
            load: Load { free_cores: 1, ..Load::default() },
        }
    });
    sites_as_glue(&[(&up, true), (&down, false)], Timestamp(0))
}

#[test]
fn every_association_leads_to_an_entity_of_the_document() {
    let document = document();
    let kinds = document.as_object().unwrap().values();
    let entities = Vec::from_iter(kinds.flat_map(|it| it.as_array().unwrap()));
    assert_eq!(entities.len(), 14);
    for entity in &entities {
        assert!(entity.as_object().unwrap().values().all(|field| !field.is_null()));
        let links = entity["Associations"].as_object().unwrap().values();
        for link in links.filter(|link| !link.is_null()) {
            for id in link.as_array().map_or(std::slice::from_ref(link), Vec::as_slice) {
                assert_eq!(entities.iter().filter(|it| it["ID"] == *id).count(), 1, "{id}");
            }
        }
    }
}

#[test]
fn a_site_is_described_in_glues_words_and_units() {
    let document = document();
    for (pointer, expected) in [
        ("/AdminDomain/0/CreationTime", json!("1970-01-01T00:00:00Z")),
        ("/AdminDomain/0/Associations/LocationID", json!(null)),
        ("/AdminDomain/0/Associations/ParentDomainID", json!(null)),
        ("/ComputingService/0/Associations/ContactID", json!([])),
        ("/ComputingService/0/Associations/LocationID", json!(null)),
        ("/ComputingService/0/Associations/ServiceID", json!([])),
        ("/ComputingEndpoint/0/ServingState", json!("production")),
        ("/ComputingEndpoint/1/ServingState", json!("closed")),
        ("/ComputingShare/0/UsedSlots", json!(3)),
        ("/ExecutionEnvironment/0/MainMemorySize", json!(2000)),
        ("/ApplicationEnvironment/0/AppVersion", json!("2.1")),
    ] {
        assert_eq!(document.pointer(pointer), Some(&expected), "{pointer}");
    }
}
