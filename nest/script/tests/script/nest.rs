//! A site `n1` with the neighbours `n2` and `n3`, for an ant to run at.

use std::collections::BTreeMap;

use smartgrid_proto::{Advert, Capacity, Credentials, Keypair, Load, Signed, SiteId, Stamp};
use smartgrid_script::limits::{VISIT_OPERATIONS, VISIT_REPORT_BYTES};
use smartgrid_script::{Actions, RunCause, RunContext, ScriptError, Species};

/// A site with as many cores as its number.
pub(crate) fn advert(number: u8) -> Signed<Advert> {
    let (key, name) = (Keypair::from_seed([number; 32]), format!("n{number}").parse().unwrap());
    let labels = [("price".to_owned(), (10 - number).to_string())].into();
    key.sign(Advert {
        credentials: Credentials::found(&key, SiteId(key.public()), name),
        version: Stamp::default(),
        addresses: Vec::new(),
        relays: Vec::new(),
        capacity: Capacity { cores: number.into(), labels, ..Capacity::default() },
        load: Load { free_cores: number.into(), ..Load::default() },
    })
}

pub(crate) fn context() -> RunContext {
    RunContext {
        here: advert(1),
        neighbours: vec![advert(2), advert(3)],
        visits: 1,
        notes: BTreeMap::new(),
        seed: 1,
        operations: VISIT_OPERATIONS,
        report_bytes: VISIT_REPORT_BYTES,
    }
}

/// The first visit of a script.
pub(crate) fn run(source: &str) -> Result<Actions, ScriptError> {
    Species::compile(source, &BTreeMap::new())?
        .run(&RunCause::Arrived(RunCause::initial_state()), context())
        .0
}

pub(crate) fn visit(body: &str) -> Result<Actions, ScriptError> {
    run(&format!("fn visit(state) {{ {body} }}"))
}
