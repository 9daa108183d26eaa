//! `token`: the operator makes, lists and revokes users' tokens.

use clap::Subcommand;
use smartgrid_api::{IssuedToken, TokenRequest, TokenView};
use smartgrid_proto::{Span, UserName};

use crate::{Client, Failure, Result, TextTable, note, print, print_json};

/// What can be done with tokens.
#[derive(Debug, Subcommand)]
pub enum TokenCommand {
    /// Print a new token, with which a user submits jobs and sees only their own
    Create {
        /// The user's name; all tokens with one name share its jobs
        user: UserName,
        /// How long it lasts [default: until it is revoked]
        #[arg(long, value_name = "TIME")]
        expires: Option<Span>,
    },
    /// List the tokens, without their secrets
    List,
    /// Stop a token from working, at once; its user's jobs go on
    Revoke {
        /// A token's id, or a user's name for all of theirs
        #[arg(value_name = "ID|USER")]
        which: String,
    },
}

impl TokenCommand {
    pub(crate) async fn run(self, client: &Client, json: bool) -> Result<()> {
        match self {
            Self::Create { user, expires } => {
                let issued: IssuedToken =
                    client.post("/tokens", &TokenRequest { user, expires }).await?;
                if json { print_json(&issued) } else { print(issued.token) }
            }
            Self::List => {
                let tokens: Vec<TokenView> = client.get("/tokens").await?;
                if json { print_json(&tokens) } else { print(table(&tokens)) }
            }
            Self::Revoke { which } => revoke(client, &which, json).await,
        }
    }
}

fn table(tokens: &[TokenView]) -> TextTable<'_, TokenView> {
    let expires = |token: &TokenView| token.expires.clone().unwrap_or("never".into());
    TextTable::of(tokens)
        .column("ID", |token| &token.id)
        .column("USER", |token| &token.user)
        .column("CREATED", |token| &token.created)
        .column("EXPIRES", |token| if token.expired { "expired".into() } else { expires(token) })
}

async fn revoke(client: &Client, which: &str, json: bool) -> Result<()> {
    let mut tokens: Vec<TokenView> = client.get("/tokens").await?;
    tokens.retain(|token| token.id == which || token.user.as_str() == which);
    if tokens.is_empty() {
        return Err(Failure::bad_input("no token has that id, or belongs to a user of that name")
            .hint("`smartgrid token list` shows them"));
    }
    for token in &tokens {
        client.delete::<TokenView>(&format!("/tokens/{}", token.id)).await?;
        note(format!("token {} of {} is revoked", token.id, token.user));
    }
    if json { print_json(&tokens) } else { Ok(()) }
}
