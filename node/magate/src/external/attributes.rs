//! What the operator's monitors add to the advert: further labels, for as long as they are fresh.

use std::collections::BTreeMap;

use smartgrid_proto::{Address, Advert, Capacity, codec, glue};
use tracing::{info, warn};

/// The most bytes in a site's addresses and capacity. The rest of an advert is for the longest
/// chain of certificates.
pub const MAX_DESCRIPTION: usize = Advert::MAX_BYTES / 2;

/// The failures in a row after which a monitor's labels are withdrawn.
const MAX_FAILURES: u32 = 3;

type Labels = BTreeMap<String, String>;

/// How a monitor is doing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MonitorHealth {
    /// What it now adds to the advert.
    pub labels: Labels,
    /// The names that it may not set, as the site has them already.
    pub ignored: Vec<String>,
    /// How many of its latest runs have failed, and how the last of them did.
    pub failures: Option<(u32, String)>,
}

/// The monitors that have run, by name.
#[derive(Debug, Default)]
pub(crate) struct Attributes(pub(crate) BTreeMap<String, MonitorHealth>);

impl Attributes {
    /// Takes a monitor's labels out of the site's capacity.
    pub(crate) fn withdraw(&mut self, capacity: &mut Capacity, name: &str) -> MonitorHealth {
        let gone = self.0.remove(name).unwrap_or_default();
        capacity.labels.retain(|key, _| !gone.labels.contains_key(key));
        gone
    }

    /// Puts what a run of a monitor has printed into the site's capacity, or notes its failure.
    pub(crate) fn record(
        &mut self,
        capacity: &mut Capacity,
        addresses: &[Address],
        name: &str,
        reading: Result<Labels, String>,
    ) {
        let before = self.withdraw(capacity, name);
        let health = match reading.and_then(|labels| vet(capacity, addresses, labels)) {
            Ok(health) => {
                if before.failures.is_some() {
                    info!(monitor = name, "a monitor works again");
                }
                if !health.ignored.is_empty() && health.ignored != before.ignored {
                    let labels = health.ignored.join(",");
                    warn!(monitor = name, labels, "a monitor cannot replace what the site has");
                }
                health
            }
            Err(cause) => {
                let count = before.failures.map_or(1, |(count, _)| count.saturating_add(1));
                match count {
                    1 => warn!(monitor = name, cause, "a monitor has failed"),
                    MAX_FAILURES => {
                        warn!(monitor = name, cause, "a monitor's labels are withdrawn")
                    }
                    _ => {}
                }
                let labels = if count < MAX_FAILURES { before.labels } else { Labels::new() };
                MonitorHealth { labels, ignored: before.ignored, failures: Some((count, cause)) }
            }
        };
        capacity.labels.extend(health.labels.clone());
        self.0.insert(name.to_owned(), health);
    }
}

/// Expressions find a label in any case, and prefer it to the attribute of its name.
fn vet(
    capacity: &Capacity,
    addresses: &[Address],
    reading: Labels,
) -> Result<MonitorHealth, String> {
    let is_taken = |key: &str| {
        let labels = capacity.labels.keys().map(String::as_str);
        labels.chain(glue::names().map(|it| it as &str)).any(|it| it.eq_ignore_ascii_case(key))
    };
    let (ignored, labels): (Labels, Labels) = reading.into_iter().partition(|it| is_taken(&it.0));
    let room = MAX_DESCRIPTION.saturating_sub(codec::length(&(addresses, capacity)));
    match codec::length(&labels) {
        bytes if bytes > room => {
            Err(format!("its labels take {bytes} bytes, and the advert has room for {room}"))
        }
        _ => Ok(MonitorHealth { labels, ignored: ignored.into_keys().collect(), failures: None }),
    }
}
