//! Adverts in the JSON rendering (GFD.219) of GLUE 2.0.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use smartgrid_proto::{Advert, Size, Timestamp, glue};

/// The kinds of entity that a site has.
const DOMAIN: &str = "AdminDomain";
const SERVICE: &str = "ComputingService";
const ENDPOINT: &str = "ComputingEndpoint";
const SHARE: &str = "ComputingShare";
const MANAGER: &str = "ComputingManager";
const ENVIRONMENT: &str = "ExecutionEnvironment";
const APPLICATION: &str = "ApplicationEnvironment";

const CAPABILITIES: [&str; 2] =
    ["executionmanagement.jobexecution", "executionmanagement.jobmanager"];

/// A document with a list for each kind of entity. Each site comes with whether it is up, and has
/// one entity of each kind, but an `ApplicationEnvironment` for each thing that it provides.
///
/// Times are in seconds, and sizes in GLUE's megabytes and gigabytes, which are powers of 1,000.
pub fn sites_as_glue(sites: &[(&Advert, bool)], now: Timestamp) -> Value {
    let kinds = [DOMAIN, SERVICE, ENDPOINT, SHARE, MANAGER, ENVIRONMENT, APPLICATION];
    let mut document = BTreeMap::from(kinds.map(|kind| (kind, Vec::new())));
    for &(advert, is_up) in sites {
        for (kind, mut entity) in (Site { advert, is_up }).entities() {
            if let Some(fields) = entity.as_object_mut() {
                fields.retain(|_, value| !value.is_null());
                fields.entry("ID").or_insert_with(|| id(kind, advert).into());
                fields.entry("Name").or_insert_with(|| advert.name().as_str().into());
                fields.insert("CreationTime".into(), now.to_string().into());
            }
            document.entry(kind).or_default().push(entity);
        }
    }
    json!(document)
}

fn id(kind: &str, site: &Advert) -> String {
    format!("urn:glue2:{kind}:{}", site.site())
}

fn megabytes(size: Size) -> u64 {
    size.0 / 1_000_000
}

struct Site<'a> {
    advert: &'a Advert,
    is_up: bool,
}

impl Site<'_> {
    fn entities(&self) -> Vec<(&'static str, Value)> {
        let applications = self.applications();
        let ids = Vec::from_iter(applications.iter().map(|it| it["ID"].clone()));
        let mut entities = vec![
            (DOMAIN, self.domain()),
            (SERVICE, self.service()),
            (ENDPOINT, self.endpoint()),
            (SHARE, self.share()),
            (MANAGER, self.manager(&ids)),
            (ENVIRONMENT, self.environment(&ids)),
        ];
        entities.extend(applications.into_iter().map(|it| (APPLICATION, it)));
        entities
    }

    fn id(&self, kind: &str) -> String {
        id(kind, self.advert)
    }

    fn serving_state(&self) -> String {
        if self.is_up { glue::status(self.advert) } else { "closed" }.to_ascii_lowercase()
    }

    /// The schema asks for some associations even where there is nothing to name.
    fn domain(&self) -> Value {
        json!({
            "Associations": {
                "ServiceID": [self.id(SERVICE)],
                "LocationID": null,
                "ParentDomainID": null,
            },
        })
    }

    fn service(&self) -> Value {
        let labels = self.advert.capacity.labels.iter();
        json!({
            "Type": "org.smartgrid.magate",
            "QualityLevel": "production",
            "Capability": CAPABILITIES,
            "RunningJobs": self.advert.load.running,
            "OtherInfo": Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}"))),
            "Associations": {
                "AdminDomainID": self.id(DOMAIN),
                "EndpointID": [self.id(ENDPOINT)],
                "ShareID": [self.id(SHARE)],
                "ManagerID": [self.id(MANAGER)],
                "ContactID": [],
                "LocationID": null,
                "ServiceID": [],
            },
        })
    }

    fn endpoint(&self) -> Value {
        let Advert { addresses, capacity, .. } = self.advert;
        // A site that only dials out is reached by its id.
        let place = addresses.first().map_or(self.advert.site().to_string(), |it| it.to_string());
        json!({
            "URL": format!("smartgrid://{place}"),
            "InterfaceName": "org.smartgrid.magate",
            "ImplementationName": "SmartGRID",
            "Capability": CAPABILITIES,
            "QualityLevel": "production",
            "HealthState": match (self.is_up, &capacity.trouble) {
                (false, _) => "unknown",
                (true, Some(_)) => "warning",
                (true, None) => "ok",
            },
            "HealthStateInfo": capacity.trouble,
            "ServingState": self.serving_state(),
            "Associations": { "ServiceID": self.id(SERVICE), "ShareID": [self.id(SHARE)] },
        })
    }

    fn share(&self) -> Value {
        let Advert { capacity, load, .. } = self.advert;
        let wait = load.wait.duration().as_secs();
        json!({
            "ServingState": self.serving_state(),
            "MaxWallTime": capacity.max_time.map(|time| time.duration().as_secs()),
            "MaxSlotsPerJob": capacity.cores,
            "MaxMainMemory": megabytes(capacity.memory),
            "MaxDiskSpace": megabytes(capacity.disk) / 1000,
            "RunningJobs": load.running,
            "FreeSlots": load.free_cores,
            "UsedSlots": capacity.cores.saturating_sub(load.free_cores),
            "EstimatedAverageWaitingTime": if load.free_cores > 0 { 0 } else { wait },
            "EstimatedWorstWaitingTime": wait,
            "Associations": {
                "ServiceID": self.id(SERVICE),
                "EndpointID": [self.id(ENDPOINT)],
                "ResourceID": [self.id(ENVIRONMENT)],
            },
        })
    }

    fn manager(&self, applications: &[Value]) -> Value {
        json!({
            "ProductName": "SmartGRID",
            "TotalLogicalCPUs": self.advert.capacity.cores,
            "TotalSlots": self.advert.capacity.cores,
            "Associations": {
                "ServiceID": self.id(SERVICE),
                "ResourceID": [self.id(ENVIRONMENT)],
                "ApplicationEnvironmentID": applications,
            },
        })
    }

    fn environment(&self, applications: &[Value]) -> Value {
        let has = &self.advert.capacity;
        let label = |key: &str| has.labels.get(key).map_or("unknown", String::as_str);
        let (count, cores, memory) =
            has.cluster.map_or((1, has.cores, has.memory), |it| (it.count, it.cores, it.memory));
        json!({
            "Platform": match label("arch") {
                "x86_64" => "amd64",
                "x86" => "i386",
                other => other,
            },
            "OSFamily": label("os"),
            "TotalInstances": count,
            "LogicalCPUs": cores,
            "MainMemorySize": megabytes(memory),
            "ConnectivityIn": false,
            "ConnectivityOut": has.network,
            "Associations": {
                "ManagerID": self.id(MANAGER),
                "ShareID": [self.id(SHARE)],
                "ApplicationEnvironmentID": applications,
            },
        })
    }

    /// An application that is declared with versions has an entity for each, and none without.
    fn applications(&self) -> Vec<Value> {
        let has = &self.advert.capacity;
        let features = has.features.iter().filter(|(kind, _)| *kind != "os" && *kind != "arch");
        let words = features.flat_map(|(_, words)| words).chain(&has.apps).map(String::as_str);
        let all = BTreeSet::from_iter(words.chain(has.mpi.then_some("mpi")));
        let versioned =
            BTreeSet::from_iter(all.iter().filter_map(|it| Some(it.split_once('/')?.0)));
        let entity = |full: &&str| {
            let (name, version) = full.split_once('/').map_or((*full, None), |(a, b)| (a, Some(b)));
            let escaped =
                percent_encoding::utf8_percent_encode(full, percent_encoding::NON_ALPHANUMERIC);
            json!({
                "ID": format!("{}:{escaped}", self.id(APPLICATION)),
                "Name": full,
                "AppName": name,
                "AppVersion": version,
                "Associations": {
                    "ComputingManagerID": self.id(MANAGER),
                    "ExecutionEnvironmentID": [self.id(ENVIRONMENT)],
                },
            })
        };
        all.difference(&versioned).map(entity).collect()
    }
}
