//! `smartgrid.toml`, the operator's settings. `config.template.toml` describes each.

mod apps;
mod batch;
mod containers;
mod hours;
mod http;
mod monitors;
mod mpi;
mod priority;
mod scripts;
mod selection;
mod tes;
mod watched;

use std::collections::BTreeMap;
use std::io;
use std::num::{NonZeroU8, NonZeroU32};
use std::path::PathBuf;

use serde::Deserialize;
use smartgrid_backends::GuestNetworks;
use smartgrid_cli::{Failure, read_limited};
use smartgrid_datastore::NodeDir;
use smartgrid_features::FeatureError;
use smartgrid_magate::{ScriptHealth, Scripted, WaitOrder};
use smartgrid_proto::{Address, SiteName, Size, Span};
use smartgrid_script::Admission;

pub(crate) use self::apps::Apps;
pub(crate) use self::batch::BackendName;
use self::batch::Batch;
use self::containers::Containers;
pub(crate) use self::hours::Hours;
pub(crate) use self::http::Http;
pub(crate) use self::monitors::{Monitor, Monitors};
use self::mpi::Mpi;
use self::priority::Priority;
use self::scripts::Ants;
use self::selection::Selection;
use self::tes::Tes;
pub(crate) use self::watched::Watched;

/// The port of a node that is not told another.
pub(crate) const DEFAULT_LISTEN: &str = "0.0.0.0:7411";

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) network: Network,
    pub(crate) http: Http,
    pub(crate) tes: Tes,
    pub(crate) roles: Roles,
    pub(crate) resources: Resources,
    pub(crate) batch: Batch,
    pub(crate) labels: BTreeMap<String, Label>,
    pub(crate) monitors: Monitors,
    pub(crate) apps: Apps,
    pub(crate) tasks: Tasks,
    pub(crate) containers: Containers,
    pub(crate) mpi: Mpi,
    pub(crate) priority: Priority,
    pub(crate) policy: Policy,
    pub(crate) selection: Selection,
    pub(crate) jobs: Jobs,
    pub(crate) files: Files,
    pub(crate) overlay: Overlay,
    pub(crate) ants: Ants,
    pub(crate) log: Log,
    /// The settings and their scripts, as they were when they were read.
    #[serde(skip)]
    pub(crate) sources: Vec<Watched>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Network {
    pub(crate) listen: Listen,
    pub(crate) advertise: Vec<Address>,
    pub(crate) bootstrap: Vec<Address>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Roles {
    pub(crate) interface: bool,
    pub(crate) router: bool,
}

/// What is left out is detected.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Resources {
    pub(crate) cores: Option<u32>,
    pub(crate) memory: Option<Size>,
    pub(crate) disk: Option<Size>,
    pub(crate) gpus: Option<u8>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tasks {
    pub(crate) readable: Vec<Absolute>,
    pub(crate) writable: Vec<Absolute>,
    pub(crate) network: bool,
    pub(crate) guest_networks: GuestNetworks,
    pub(crate) order: WaitOrder,
    pub(crate) max_time: Option<Span>,
    pub(crate) max_processes: NonZeroU32,
    pub(crate) max_output: Size,
    pub(crate) kill_grace: Span,
    pub(crate) scratch: Option<Absolute>,
    pub(crate) user: String,
    pub(crate) allow_unconfined: bool,
    pub(crate) max_landlock_abi: Option<u8>,
    exec: bool,
    forward: bool,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Jobs {
    pub(crate) grace: Span,
    retention: Option<Span>,
    replicate: bool,
    keeper_quota: Size,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Policy {
    pub(crate) group: Option<SiteName>,
    #[serde(skip)]
    membership: Option<smartgrid_proto::Membership>,
    accept: Option<Vec<SiteName>>,
    refuse: Vec<SiteName>,
    guest_share: Option<Share>,
    cores_per_site: Option<u32>,
    cores_per_user: Option<u32>,
    site_cores: BTreeMap<SiteName, u32>,
    guests_may_span: bool,
    preempt_after: Option<Span>,
    pub(crate) lend_hours: Option<Vec<Hours>>,
    pub(crate) lend_when_idle: Option<Span>,
    script: Option<PathBuf>,
    #[serde(skip)]
    admission: Option<Scripted<Admission>>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Files {
    pub(crate) cache: Size,
    pub(crate) retention: Span,
    pub(crate) user_quota: Option<Size>,
}

/// A percentage, written with its sign: a bare 1 could be all, or nearly nothing.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Share(u8);

impl TryFrom<toml::Value> for Share {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let percent = value.as_str().and_then(|text| text.strip_suffix('%')?.trim().parse().ok());
        let share = percent.filter(|&it| it <= 100).map(Self);
        share.ok_or(r#"a share is from "0%" to "100%", in quotes"#)
    }
}

impl Default for Files {
    fn default() -> Self {
        Self { cache: Size(20 << 30), retention: Span::from_secs(7 * 24 * 3600), user_quota: None }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Overlay {
    pub(crate) d: Option<NonZeroU8>,
    pub(crate) round: Option<Span>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Log {
    pub(crate) level: LogLevel,
    pub(crate) format: LogFormat,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Default for Roles {
    fn default() -> Self {
        Self { interface: true, router: true }
    }
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            readable: Vec::new(),
            writable: Vec::new(),
            network: true,
            order: WaitOrder::default(),
            max_time: None,
            max_processes: NonZeroU32::new(4096).unwrap_or(NonZeroU32::MAX),
            max_output: Size(100 << 30),
            kill_grace: Span::from_secs(5),
            scratch: None,
            user: "nobody".into(),
            allow_unconfined: false,
            max_landlock_abi: None,
            exec: true,
            forward: true,
            guest_networks: GuestNetworks::default(),
        }
    }
}

impl Default for Jobs {
    fn default() -> Self {
        let policy = smartgrid_magate::Policy::default();
        Self {
            grace: smartgrid_magate::Settings::DEFAULT_GRACE.into(),
            retention: policy.keep_jobs.map(Span::from),
            replicate: policy.replicate,
            keeper_quota: policy.keeper_quota,
        }
    }
}

/// Where a node listens, or `none` if it only dials out.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Listen(pub(crate) Option<Address>);

impl Default for Listen {
    fn default() -> Self {
        Self(DEFAULT_LISTEN.parse().ok())
    }
}

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address = (text != "none").then(|| text.parse()).transpose();
        address.map(Self).map_err(|error| format!("{error}, or `none`"))
    }
}

/// A label's value. A number or a boolean counts as its text, as in a job file.
#[derive(Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(crate) struct Label(pub(crate) String);

impl TryFrom<toml::Value> for Label {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value {
            toml::Value::String(text) => Ok(Self(text)),
            toml::Value::Integer(_) | toml::Value::Boolean(_) => Ok(Self(value.to_string())),
            _ => Err("a label's value is text: put it in quotes"),
        }
    }
}

/// A path that means the same wherever the node is started.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "PathBuf")]
pub(crate) struct Absolute(pub(crate) PathBuf);

impl TryFrom<PathBuf> for Absolute {
    type Error = String;

    fn try_from(path: PathBuf) -> Result<Self, String> {
        if path.is_absolute() {
            Ok(Self(path))
        } else {
            Err(format!("{path:?} is not an absolute path"))
        }
    }
}

impl Config {
    pub(crate) fn policy(&self) -> smartgrid_magate::Policy {
        let policy = &self.policy;
        let words = |all: &Vec<SiteName>| all.iter().map(SiteName::to_string).collect();
        let site_cores = policy.site_cores.iter().map(|(site, &cap)| (site.to_string(), cap));
        smartgrid_magate::Policy {
            membership: policy.membership.clone(),
            accept: policy.accept.as_ref().map(words),
            refuse: words(&policy.refuse),
            guests_may_span: policy.guests_may_span,
            preempt_after: policy.preempt_after.map(Span::duration),
            allows_exec: self.tasks.exec,
            allows_forward: self.tasks.forward,
            guest_share: policy.guest_share.map_or(100, |Share(percent)| percent),
            cores_per_site: policy.cores_per_site,
            site_cores: site_cores.collect(),
            cores_per_user: policy.cores_per_user,
            script: policy.admission.clone(),
            keep_jobs: self.jobs.retention.map(Span::duration),
            replicate: self.jobs.replicate,
            keeper_quota: self.jobs.keeper_quota,
            selection: self.selection.policy.clone(),
        }
    }

    pub(crate) fn load(dir: &NodeDir) -> Result<Self, Failure> {
        let path = dir.config();
        let mut sources = vec![Watched::of(&path)];
        let bytes = read_limited(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if !dir.node_key().exists() => Failure::no_node(dir),
            _ => Failure::file("read", &path, error),
        })?;
        let mut config: Self = smartgrid_formats::read_toml(&bytes)
            .map_err(|diagnostic| Failure::in_file(&path, &diagnostic))?;
        if config.policy.lend_when_idle.is_some() && config.batch.backend.0.is_some() {
            let problem = "`lend_when_idle` watches this machine, but a batch system runs the tasks on others";
            return Err(Failure::file("use", &path, problem));
        }
        let membership =
            config.policy.group.as_ref().map(|name| crate::identity::membership(dir, name));
        config.policy.membership = membership.transpose()?;
        config.selection.complete(dir.path(), &mut sources)?;
        config.policy.admission = (config.policy.script.as_ref())
            .map(|file| scripts::load(dir.path(), file, Admission::compile, &mut sources));
        Ok(Self { sources, ..config })
    }

    /// Puts a site that is in no group into one.
    pub(crate) fn set_group(dir: &NodeDir, name: &SiteName) -> Result<(), Failure> {
        let (path, setting) = (dir.config(), format!("group = \"{name}\""));
        let before =
            std::fs::read_to_string(&path).map_err(|it| Failure::file("read", &path, it))?;
        let mut lines = Vec::from_iter(before.lines());
        match lines.iter().position(|line| line.trim_start().starts_with("[policy]")) {
            Some(at) => lines.insert(at + 1, &setting),
            None => lines.extend(["[policy]", &setting]),
        }
        let text = lines.join("\n") + "\n";
        smartgrid_formats::read_toml::<Self>(text.as_bytes())
            .map_err(|it| Failure::in_file(&path, &it))?;
        std::fs::write(&path, text).map_err(|it| Failure::file("write", &path, it))
    }

    /// Each policy script that could not be loaded, in words.
    pub(crate) fn broken_scripts(&self) -> Vec<String> {
        let ranking = self.selection.policy.script.as_ref().map(Scripted::health);
        let all = ranking.into_iter().chain(self.policy.admission.as_ref().map(Scripted::health));
        all.filter_map(|ScriptHealth { name, fault, .. }| {
            Some(format!("{name} is not loaded: {}", fault?))
        })
        .collect()
    }

    pub(crate) fn profiles(&self) -> smartgrid_backends::Profiles {
        smartgrid_backends::Profiles {
            containers: self.containers.0.clone(),
            mpi: self.mpi.profile(),
        }
    }

    pub(crate) fn labels(&self) -> BTreeMap<String, String> {
        self.labels.iter().map(|(key, label)| (key.clone(), label.0.clone())).collect()
    }

    /// A label or a provided feature that is likely a typing mistake, as it means nothing to the vocabulary.
    pub(crate) fn slip(&self) -> Option<FeatureError> {
        self.selection.policy.vocabulary.check_site(&self.labels(), &self.selection.provides).err()
    }
}
