//! What the operator's monitors add to the advert: further labels, for as long as they are fresh.

use std::collections::BTreeMap;

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::OwnAdvert;
use smartgrid_proto::{Advert, Time, codec, glue};
use tracing::{info, warn};

use crate::MaGate;
use crate::alarms::Alarm;

/// The most bytes in a site's addresses and capacity. The rest of an advert is for the longest
/// chain of certificates.
pub const MAX_DESCRIPTION: usize = Advert::MAX_BYTES / 2;

/// A monitor's labels go once it has failed so often in a row.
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

/// By the monitors' names.
pub(crate) type Attributes = BTreeMap<String, MonitorHealth>;

impl MaGate {
    /// Takes what a run of a monitor has printed, or why it has failed.
    pub fn monitored(
        &mut self,
        store: &mut Store,
        now: Time,
        name: &str,
        reading: Result<Labels, String>,
    ) {
        let before = self.parts.attributes.remove(name).unwrap_or_default();
        self.shared.settings.capacity.labels.retain(|key, _| !before.labels.contains_key(key));
        let health = match reading.and_then(|labels| self.vet(labels)) {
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
        self.shared.settings.capacity.labels.extend(health.labels.clone());
        self.parts.attributes.insert(name.to_owned(), health);
        self.advertise_labels(store, now);
    }

    /// Withdraws the labels of a monitor that is no longer run.
    pub fn forget_monitor(&mut self, store: &mut Store, now: Time, name: &str) {
        let gone = self.parts.attributes.remove(name).unwrap_or_default();
        self.shared.settings.capacity.labels.retain(|key, _| !gone.labels.contains_key(key));
        self.advertise_labels(store, now);
    }

    /// How each monitor that has run is doing.
    pub fn monitors(&self) -> &BTreeMap<String, MonitorHealth> {
        &self.parts.attributes
    }

    /// Expressions find a label in any case, and prefer it to the attribute of its name.
    fn vet(&self, reading: Labels) -> Result<MonitorHealth, String> {
        let site = &self.shared.settings;
        let is_taken = |key: &str| {
            let labels = site.capacity.labels.keys().map(String::as_str);
            labels.chain(glue::names().map(|it| it as &str)).any(|it| it.eq_ignore_ascii_case(key))
        };
        let (ignored, labels): (Labels, Labels) =
            reading.into_iter().partition(|it| is_taken(&it.0));
        let room =
            MAX_DESCRIPTION.saturating_sub(codec::length(&(&site.addresses, &site.capacity)));
        match codec::length(&labels) {
            bytes if bytes > room => {
                Err(format!("its labels take {bytes} bytes, and the advert has room for {room}"))
            }
            _ => {
                Ok(MonitorHealth { labels, ignored: ignored.into_keys().collect(), failures: None })
            }
        }
    }

    fn advertise_labels(&mut self, store: &mut Store, now: Time) {
        let (cx, parts) = (&mut self.shared.context(store, now), &mut self.parts);
        let advertised = cx.store.row::<OwnAdvert>(&()).map(|it| &it.capacity.labels);
        if advertised == Some(&cx.settings().capacity.labels) {
            return;
        }
        parts.ring(cx, Alarm::Advert);
        let Some(advert) = cx.store.row::<OwnAdvert>(&()).cloned() else { return };
        parts.host.lapse_unsuited(cx, &mut parts.drm, &advert);
        parts.broker.site_advertised(now, &advert);
    }
}
