//! `[monitors.NAME]`: commands whose output adds labels to the advert.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use smartgrid_proto::Span;

const MAX_MONITORS: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "BTreeMap<String, Monitor>")]
pub(crate) struct Monitors(pub(crate) BTreeMap<String, Monitor>);

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Section")]
pub(crate) struct Monitor {
    pub(crate) program: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) every: Duration,
    pub(crate) timeout: Duration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    command: Vec<String>,
    every: Option<Span>,
    timeout: Option<Span>,
}

impl TryFrom<BTreeMap<String, Monitor>> for Monitors {
    type Error = String;

    fn try_from(all: BTreeMap<String, Monitor>) -> Result<Self, String> {
        match all.len() {
            ..=MAX_MONITORS => Ok(Self(all)),
            _ => Err(format!("a site has at most {MAX_MONITORS} monitors")),
        }
    }
}

impl TryFrom<Section> for Monitor {
    type Error = &'static str;

    fn try_from(Section { command, every, timeout }: Section) -> Result<Self, Self::Error> {
        let (program, arguments) = command.split_first().ok_or("`command` names no program")?;
        let every = every.map_or(Duration::from_secs(60), Span::duration);
        let timeout = timeout.map_or(Duration::from_secs(10), Span::duration);
        if every < Duration::from_secs(1) {
            return Err(r#"`every` is at least "1s""#);
        } else if timeout.is_zero() {
            return Err("`timeout` is above zero");
        }
        Ok(Self { program: program.clone(), arguments: arguments.to_vec(), every, timeout })
    }
}
