// Signs in, and shows the page that the address names.

import { communityPage } from "./community/page.js";
import { jobPage } from "./job/page.js";
import { jobsPage } from "./jobs/page.js";
import { address, entitle } from "./lib/address.js";
import { get } from "./lib/api.js";
import { watchConnection } from "./lib/connection.js";
import { h, render } from "./lib/dom.js";
import { Live } from "./lib/live.js";
import { empty, loaded } from "./lib/parts.js";
import { session, signIn, token, tokenIn } from "./lib/session.js";
import { machinePage } from "./machine/page.js";
import { main, showBar, showConnection, showMessage } from "./shell.js";
import { signInPage } from "./sign-in.js";
import { submitPage } from "./submit/page.js";

/** @type {NodeInfo | undefined} */
let node;
let visit = new AbortController();
let page = new AbortController();

/** @param {string} [reason] Why the last visit has ended. */
function begin(reason) {
  visit.abort();
  page.abort();
  visit = new AbortController();
  node = undefined;
  showBar(node);
  showConnection(true);
  showMessage(null);
  if (!token()) return signInPage(main, reason);

  watchConnection(visit.signal, showConnection);
  /** @type {Live<NodeInfo>} */
  const who = new Live(visit.signal, (signal) => get("/node", signal), greet);
  function greet() {
    if (node) return;
    node = who.value;
    if (node) showPage(node);
    else
      render(
        main,
        loaded(who, () => null),
      );
  }
  greet();
}

/** @param {NodeInfo} node */
function showPage(node) {
  page.abort();
  page = new AbortController();
  const { path, query } = address();
  const root = document.createElement("div");
  root.className = "page";
  render(main, root);
  showBar(node);

  const context = { root, signal: page.signal, node, query };
  const job = /^\/jobs\/([\w-]+)$/.exec(path)?.[1];
  if (path === "/") communityPage(context);
  else if (path === "/jobs") jobsPage(context);
  else if (path === "/submit") submitPage(context);
  else if (path === "/machine" && !node.user) machinePage(context);
  else if (job) jobPage(context, job);
  else {
    entitle("No such page");
    render(root, empty("There is no such page", h("a", { href: "#/" }, "See the community")));
  }
}

/** Signs in with a link's token, which must stay neither in sight nor in the tab's history. */
function takeToken() {
  if (!location.hash.startsWith("#token=")) return false;
  const secret = tokenIn(location.hash);
  history.replaceState(null, "", location.pathname);
  if (secret) signIn(secret);
  return secret !== null;
}

session.addEventListener("change", (event) => begin(/** @type {CustomEvent} */ (event).detail));
addEventListener("hashchange", () => {
  if (takeToken() || !node) return;
  showPage(node);
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
if (!takeToken()) begin();
