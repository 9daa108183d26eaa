//! Which jobs a list is to hold.

use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smartgrid_proto::{JobId, JobState, UserName};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobQuery {
    /// Only jobs older than this one.
    pub before: Option<JobId>,
    /// The most jobs in the answer, up to 1,000.
    pub limit: Option<usize>,
    /// Only jobs in one of these states, with commas between them.
    #[serde(default, deserialize_with = "split", serialize_with = "join")]
    #[schemars(
        with = "Option<String>",
        regex(pattern = "^((waiting|running|succeeded|failed|cancelled)(,|$))*$")
    )]
    pub state: Vec<JobState>,
    /// Only jobs whose name contains this, in any case.
    pub name: Option<String>,
    /// Only this user's jobs.
    pub user: Option<UserName>,
    /// Only jobs submitted within a span such as `2h`, or since a time in UTC such as `2027-01-31`.
    #[schemars(regex(pattern = "^[0-9]"))]
    pub since: Option<String>,
    /// The jobs of this other site of the node's group instead. Only for the operator.
    pub site: Option<smartgrid_proto::SiteId>,
}

impl JobQuery {
    /// Reads the name of a state.
    pub fn state(word: &str) -> Result<JobState, String> {
        JobState::deserialize(word.into_deserializer()).map_err(|_: serde::de::value::Error| {
            format!("{word:?} is not waiting, running, succeeded, failed or cancelled")
        })
    }
}

fn split<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<JobState>, D::Error> {
    let words = String::deserialize(from)?;
    let states: Result<_, _> = words.split_terminator(',').map(JobQuery::state).collect();
    states.map_err(serde::de::Error::custom)
}

fn join<S: Serializer>(states: &[JobState], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&Vec::from_iter(states.iter().map(JobState::to_string)).join(","))
}
