//! Invites.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_proto::{Hash, SiteId, SiteName, Span};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InviteRequest {
    #[schemars(range(min = 1))]
    pub uses: u32,
    pub expires: Span,
    #[serde(default)]
    pub delegate: bool,
    /// The group that the new sites are in.
    pub group: Option<SiteName>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Invited {
    pub invite: String,
    #[serde(default)]
    pub id: String,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct InviteView {
    /// Names the invite, and tells nothing of its secret.
    pub id: String,
    pub uses_left: u32,
    pub expires: String,
    pub delegate: bool,
    pub group: Option<SiteName>,
    pub joined: Vec<Invitee>,
}

impl InviteView {
    /// The id of the invite whose voucher has this hash.
    pub fn id(hash: Hash) -> String {
        hash.to_string()[..16].to_owned()
    }
}

/// A site that has joined with an invite.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Invitee {
    /// Null unless the site is among the known ones.
    pub name: Option<SiteName>,
    pub id: SiteId,
}
