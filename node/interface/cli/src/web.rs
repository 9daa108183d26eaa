//! `web`: a link that opens a node's page, signed in.

use serde_json::json;

use crate::{Client, Failure, Result, note, print, print_json};

pub(crate) async fn web(client: &Client, json: bool) -> Result<()> {
    let (link, user) = (page_link(client).await?, &client.node().await?.user);
    let whom = user.as_ref().map_or("this node's operator", |user| user.as_str());
    note(format!("Whoever has this link acts as {whom}."));
    if json { print_json(&json!({ "url": link })) } else { print(link) }
}

/// The token is in the fragment, which a browser sends to no server.
pub async fn page_link(client: &Client) -> Result<String> {
    let url = client.endpoint.url().or(client.node().await?.url.clone()).ok_or_else(|| {
        Failure::bad_input("this node serves no web page").hint(
            "set `listen = \"127.0.0.1:7412\"` under [http] in its smartgrid.toml, and restart it",
        )
    })?;
    // No browser goes to the address that means all of a host's.
    let url = url.replace("//0.0.0.0:", "//localhost:").replace("//[::]:", "//localhost:");
    Ok(format!("{url}/#token={}", client.token))
}
