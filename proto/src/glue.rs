//! An advert under the attribute names of GLUE 1.3, which an [`Expression`](crate::Expression) reads.
//!
//! A site is one computing element with one queue. Each label is an attribute too, and overrides
//! the one that it is named like.

use std::collections::BTreeSet;

use smartgrid_classad::{Target, Value};

use crate::{Advert, ClosedReason, Size};

/// The attribute that says whether tasks can have the network.
pub const OUTBOUND_IP: &str = "GlueHostNetworkAdapterOutboundIP";

/// What GLUE's publishers write for a limit that there is not.
const UNLIMITED: u64 = 999_999_999;

type Reader = fn(&Advert) -> Value;

/// Each attribute, under all its names.
const ATTRIBUTES: &[(&[&str], Reader)] = &[
    (&["GlueCEUniqueID", "CEId"], |it| Value::Text(unique_id(it))),
    (&["GlueCEName", "GlueSiteName", "GlueClusterName", "GlueSubClusterName", "Site"], |it| {
        it.name().as_str().into()
    }),
    (&["GlueSiteUniqueID", "GlueClusterUniqueID", "GlueSubClusterUniqueID"], |it| {
        Value::Text(it.site().to_string())
    }),
    (&["GlueCEInfoHostName", "GlueCEHostingCluster"], |it| host(it).into()),
    (&["GlueCEImplementationName"], |_| "SmartGRID".into()),
    (&["GlueCEStateStatus"], |it| status(it).into()),
    (&["GlueCEStateFreeCPUs", "GlueCEStateFreeJobSlots"], |it| whole(it.load.free_cores)),
    (&["GlueCEStateRunningJobs", "GlueCEStateTotalJobs"], |it| whole(it.load.running)),
    // A site has no queue of other sites' tasks: they wait at their homes.
    (&["GlueCEStateWaitingJobs"], |_| Value::Int(0)),
    (&["GlueCEStateEstimatedResponseTime"], |it| {
        whole(if it.load.free_cores > 0 { 0 } else { it.load.wait.duration().as_secs() })
    }),
    (&["GlueCEStateWorstResponseTime"], |it| whole(it.load.wait.duration().as_secs())),
    (
        &[
            "GlueCEInfoTotalCPUs",
            "GlueCEPolicyAssignedJobSlots",
            "GlueCEPolicyMaxRunningJobs",
            "GlueCEPolicyMaxSlotsPerJob",
            "GlueSubClusterLogicalCPUs",
        ],
        |it| whole(it.capacity.cores),
    ),
    (&["GlueCEPolicyMaxWallClockTime", "GlueCEPolicyMaxCPUTime"], |it| {
        whole(it.capacity.max_time.map_or(UNLIMITED, |time| time.duration().as_secs() / 60))
    }),
    (&["GlueHostArchitectureSMPSize"], |it| {
        whole(it.capacity.cluster.map_or(it.capacity.cores, |machine| machine.cores))
    }),
    (&["GlueHostMainMemoryRAMSize", "GlueHostMainMemoryVirtualSize"], |it| {
        megabytes(it.capacity.cluster.map_or(it.capacity.memory, |machine| machine.memory))
    }),
    (&["GlueHostMainMemoryRAMAvailable"], |it| megabytes(it.load.free_memory)),
    (&["GlueHostOperatingSystemName"], |it| label(it, "os").map_or(Value::Undefined, Value::from)),
    (&["GlueHostArchitecturePlatformType"], |it| {
        label(it, "arch").map_or(Value::Undefined, Value::from)
    }),
    (&[OUTBOUND_IP], |it| Value::Bool(it.capacity.network)),
    (&["GlueHostNetworkAdapterInboundIP"], |_| Value::Bool(false)),
    (&["GlueHostApplicationSoftwareRunTimeEnvironment"], |it| {
        Value::List(software(it).into_iter().map(Value::from).collect())
    }),
    (&["GPUs"], |it| whole(it.capacity.gpus)),
];

/// The attributes that every site publishes, with the labels that every site has.
pub fn names() -> impl Iterator<Item = &'static str> {
    ATTRIBUTES.iter().flat_map(|(names, _)| names.iter().copied()).chain(["os", "arch"])
}

impl Target for Advert {
    fn attribute(&self, name: &str) -> Value {
        let is_named = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        let reader = ATTRIBUTES.iter().find(|(names, _)| is_named(names));
        let usual = reader.map_or(Value::Undefined, |(_, read)| read(self));
        match (label(self, name), usual) {
            (None, usual) => usual,
            (Some(text), Value::Text(_)) => text.into(),
            (Some(text), Value::List(_)) => {
                Value::List(text.split(',').map(|item| item.trim().into()).collect())
            }
            (Some(text), _) => typed(text),
        }
    }
}

fn label<'a>(site: &'a Advert, name: &str) -> Option<&'a str> {
    let found = site.capacity.labels.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    found.map(|(_, value)| value.as_str())
}

/// A label is a number or a boolean only if nothing is lost by that: `12.10` stays a string.
fn typed(text: &str) -> Value {
    let readings = [
        text.parse().ok().map(Value::Bool),
        text.parse().ok().map(Value::Int),
        text.parse().ok().filter(|real: &f64| real.is_finite()).map(Value::Real),
    ];
    readings.into_iter().flatten().find(|it| it.to_string() == text).unwrap_or_else(|| text.into())
}

fn whole(number: impl Into<u64>) -> Value {
    Value::Int(number.into().try_into().unwrap_or(i64::MAX))
}

fn megabytes(size: Size) -> Value {
    whole(size.0 >> 20)
}

/// A site that only dials out goes by its name.
fn host(site: &Advert) -> &str {
    let address = site.addresses.first().and_then(|it| it.as_str().rsplit_once(':'));
    address.map_or(site.name().as_str(), |(host, _)| host)
}

/// gLite's has the form `HOST:PORT/SERVICE-QUEUE`, on which people's patterns rely.
fn unique_id(site: &Advert) -> String {
    let address = site.addresses.first().map_or(site.name().as_str(), |it| it.as_str());
    format!("{address}/smartgrid-{}", site.name())
}

/// `Production`, `Queueing`, `Draining` or `Closed`.
pub fn status(site: &Advert) -> &'static str {
    match site.capacity.closed {
        Some(ClosedReason::Drained | ClosedReason::Upgrading) => "Draining",
        Some(ClosedReason::DiskFull) => "Closed",
        None if site.capacity.cores == 0 => "Closed",
        None if site.capacity.trouble.is_some() => "Queueing",
        None => "Production",
    }
}

/// `MPICH` is the tag by which gLite asks for any MPI.
fn software(site: &Advert) -> BTreeSet<&str> {
    let has = &site.capacity;
    let words = has.features.values().flatten().chain(&has.apps).map(String::as_str);
    words.chain(["MPI", "MPICH"].into_iter().filter(|_| has.mpi)).collect()
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::{Capacity, Credentials, Keypair, Load, SiteId, Span, Stamp};

    pub(crate) fn site(labels: &[(&str, &str)]) -> Advert {
        let key = Keypair::from_seed([1; 32]);
        Advert {
            credentials: Credentials::found(&key, SiteId(key.public()), "lab".parse().unwrap()),
            version: Stamp::default(),
            addresses: vec!["lab.example:7411".parse().unwrap()],
            relays: Vec::new(),
            capacity: Capacity {
                cores: 8,
                memory: Size(2 << 30),
                max_time: Some(Span::from_secs(7200)),
                labels: labels.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
                features: [("library".into(), ["fftw".into()].into())].into(),
                mpi: true,
                ..Capacity::default()
            },
            load: Load::default(),
        }
    }

    #[test]
    fn an_advert_has_the_names_and_units_of_glue() {
        let site = site(&[("os", "linux"), ("arch", "x86_64")]);
        let value = |name| site.attribute(name).to_string();
        assert_eq!(value("glueceuniqueid"), r#""lab.example:7411/smartgrid-lab""#);
        assert_eq!(value("GlueCEPolicyMaxWallClockTime"), "120");
        assert_eq!(value("GlueHostMainMemoryRAMSize"), "2048");
        assert_eq!(
            value("GlueHostApplicationSoftwareRunTimeEnvironment"),
            r#"{"MPI", "MPICH", "fftw"}"#
        );
        assert!(names().all(|name| value(name) != "undefined"));
    }

    #[test]
    fn a_label_is_an_attribute_and_keeps_the_type_of_one_that_it_overrides() {
        for (name, text, expected) in [
            ("rack", "7", "7"),
            ("cuda", "12.10", r#""12.10""#),
            ("GlueCEInfoTotalCPUs", "64", "64"),
            ("GlueCEName", "7", r#""7""#),
            ("GlueHostApplicationSoftwareRunTimeEnvironment", "a, b", r#"{"a", "b"}"#),
        ] {
            assert_eq!(site(&[(&name.to_lowercase(), text)]).attribute(name).to_string(), expected);
        }
    }
}
