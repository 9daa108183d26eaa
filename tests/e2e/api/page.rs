//! The way to the web page. `tests/web` tries the page itself, in a browser.

use super::http::{Caller, serving};
use crate::harness::{Lab, Ran};

#[test]
fn web_prints_a_link_with_the_callers_token_to_a_page_that_needs_none() {
    let lab = Lab::new();
    let home = serving(&lab, 0);
    let (operator, alice) = (Caller::operator(&home), Caller::user(&home, "alice"));
    let link = |Caller { url, token }: &Caller| format!("{url}/#token={token}\n");

    assert_eq!(home.run(&["web"]).ok(), link(&operator));
    let mut remote = lab.command(&["--url", &alice.url, "web"]);
    let remote = Ran::of(remote.env("SMARTGRID_TOKEN", &alice.token));
    remote.says(0, &["acts as alice"]);
    assert_eq!(remote.ok(), link(&alice));

    let stranger = Caller { token: "wrong".into(), ..alice };
    assert!(stranger.get("//").text.contains("web/main.js"));
    assert_eq!(stranger.get("//web/main.js").status, 200);
}

#[test]
fn web_says_what_to_set_at_a_node_without_a_port() {
    let lab = Lab::new();
    lab.found("home", &["--cores", "0"]).run(&["web"]).refuses(2, &["no web page", "[http]"]);
}
