//! `invite`: the operator makes, lists and withdraws invites.

use clap::Args;
use smartgrid_api::{InviteRequest, InviteView, Invitee};
use smartgrid_proto::{Hash, Invite, SiteName, Span};

use crate::output::or_dash;
use crate::{Client, Failure, Result, TextTable, note, print, print_json, warn};

// A doc comment here would replace the command's help.
#[derive(Debug, Args)]
pub struct InviteOptions {
    /// How many sites may join with it
    #[arg(long, value_name = "N", default_value_t = 1)]
    uses: u32,
    /// How long it lasts
    #[arg(long, value_name = "TIME", default_value = "7d")]
    expires: Span,
    /// Let the sites that join with it invite others
    #[arg(long)]
    delegate: bool,
    /// Put those sites into this group, whose sites treat one another's users as their own
    #[arg(long, value_name = "NAME", conflicts_with_all = ["list", "revoke"])]
    group: Option<SiteName>,
    /// List this node's invites that still work, without their secrets
    #[arg(long, conflicts_with_all = ["uses", "expires", "delegate", "revoke"])]
    list: bool,
    /// Withdraw an invite, given by its id or whole; the sites that have joined with it stay
    #[arg(long, value_name = "ID", conflicts_with_all = ["uses", "expires", "delegate"])]
    revoke: Option<String>,
}

impl InviteOptions {
    pub(crate) async fn run(self, client: &Client, json: bool) -> Result<()> {
        let Self { uses, expires, delegate, group, list, revoke } = self;
        if let Some(which) = revoke {
            withdraw(client, &which, json).await
        } else if list {
            let invites: Vec<InviteView> = client.get("/invites").await?;
            if json { print_json(&invites) } else { print(table(&invites)) }
        } else {
            let invited = client.invite(&InviteRequest { uses, expires, delegate, group }).await?;
            invited.warnings.iter().for_each(warn);
            if json { print_json(&invited) } else { print(invited.invite) }
        }
    }
}

fn table(invites: &[InviteView]) -> TextTable<'_, InviteView> {
    TextTable::of(invites)
        .column("ID", |invite| &invite.id)
        .column("USES LEFT", |invite| invite.uses_left)
        .column("EXPIRES", |invite| &invite.expires)
        .column("DELEGATES", |invite| if invite.delegate { "yes" } else { "no" })
        .column_if(invites.iter().any(|it| it.group.is_some()), "GROUP", |it| {
            or_dash(it.group.as_ref())
        })
        .column("JOINED", |invite| or_dash(names(&invite.joined)))
}

/// A site whose name is not known goes by the start of its id.
fn names(sites: &[Invitee]) -> Option<String> {
    let name = |it: &Invitee| {
        it.name.as_ref().map_or_else(|| it.id.tag().to_string(), |it| it.to_string())
    };
    (!sites.is_empty()).then(|| Vec::from_iter(sites.iter().map(name)).join(", "))
}

async fn withdraw(client: &Client, which: &str, json: bool) -> Result<()> {
    let id = match which.parse::<Invite>() {
        Ok(invite) => InviteView::id(Hash::of(&invite.voucher.0)),
        Err(_) if !which.is_empty() && which.chars().all(|it| it.is_ascii_hexdigit()) => {
            which.to_owned()
        }
        Err(_) => {
            return Err(Failure::bad_input("that is neither an invite's id nor a whole invite")
                .hint(
                    "`smartgrid invite --list` shows the ids; `smartgrid revoke` puts a site out",
                ));
        }
    };
    let invite: InviteView = client.delete(&format!("/invites/{id}")).await?;
    note_withdrawal(&invite);
    if json { print_json(&invite) } else { Ok(()) }
}

pub(crate) fn note_withdrawal(invite: &InviteView) {
    note(format!("invite {} is withdrawn, and lets no more sites in", invite.id));
    if let Some(names) = names(&invite.joined) {
        note(format!("these joined with it, and stay: {names}"));
    }
}
