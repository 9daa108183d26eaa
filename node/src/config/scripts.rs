//! `[ants]`, and the policy scripts that other sections name.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;
use smartgrid_cli::read_text;
use smartgrid_datastore::meet::scripted::Trust;
use smartgrid_magate::Scripted;
use smartgrid_proto::SiteId;
use smartgrid_script::ScriptError;

use super::Watched;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Ants {
    enabled: Option<bool>,
    trust_inviters: Option<bool>,
    trust: Vec<Signer>,
}

/// Any inviter can certify any name, and a part of an id can be matched by trying.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct Signer(SiteId);

impl TryFrom<String> for Signer {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let id = text.parse().map(|key| Self(SiteId(key)));
        id.map_err(|_| "a signer is a site's whole id, as `smartgrid sites --json` shows it")
    }
}

impl Ants {
    pub(crate) fn trust(&self) -> Trust {
        let default = Trust::default();
        Trust {
            is_enabled: self.enabled.unwrap_or(default.is_enabled),
            inviters: self.trust_inviters.unwrap_or(default.inviters),
            sites: BTreeSet::from_iter(self.trust.iter().map(|Signer(site)| *site)),
        }
    }
}

/// Reads a policy script from the node's directory. A bad one does not spoil the settings, which
/// would leave the site as open as it was before: it becomes a policy that always fails.
pub(super) fn load<T>(
    dir: &Path,
    file: &Path,
    compile: fn(&str) -> Result<T, ScriptError>,
    watched: &mut Vec<Watched>,
) -> Scripted<T> {
    let path = dir.join(file);
    watched.push(Watched::of(&path));
    let source = read_text(&path).map_err(|it| it.to_string().lines().take(1).collect());
    let script = source.and_then(|source| compile(&source).map_err(|fault| fault.to_string()));
    Scripted::new(file.display().to_string(), script)
}
