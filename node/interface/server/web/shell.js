// What is around every page: the bar at the top, and the banner of an outage.

import { address } from "./lib/address.js";
import { h, render } from "./lib/dom.js";
import { signOut } from "./lib/session.js";

const part = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

export const main = part("main");

const PLACES = [
  { title: "Community", href: "#/", paths: /^\/$/ },
  { title: "Jobs", href: "#/jobs", paths: /^\/jobs/ },
  { title: "Submit", href: "#/submit", paths: /^\/submit$/ },
  { title: "Machine", href: "#/machine", paths: /^\/machine$/, isOperators: true },
];

/** @param {NodeInfo | undefined} node */
export function showBar(node) {
  const links = PLACES.filter((it) => !(it.isOperators && node?.user)).map(
    ({ title, href, paths }) =>
      h("a", { href, "aria-current": paths.test(address().path) && "page" }, title),
  );
  render(
    part("bar"),
    h(
      "span.brand",
      {},
      h("img", { src: "web/icon.svg", alt: "", width: 26, height: 26 }),
      "SmartGRID",
    ),
    node && [
      h("nav", { "aria-label": "Pages" }, links),
      h("span.who", {}, `${node.user ?? "operator"} at `, h("b", {}, node.name)),
      h("button.link", { onclick: () => signOut() }, "Sign out"),
    ],
  );
}

/**
 * Tells of something that goes on after its page has been left.
 * @param {import("./lib/dom.js").Content} content
 */
export function showMessage(content) {
  const close = h("button.link", { onclick: () => showMessage(null) }, "Close");
  render(part("message"), content && h("p", {}, content, " ", close));
}

/** @param {boolean} isConnected */
export function showConnection(isConnected) {
  document.body.classList.toggle("disconnected", !isConnected);
  render(
    part("connection"),
    !isConnected &&
      h(
        "p",
        {},
        h("b", {}, "The node does not answer."),
        " What you see may be out of date. Trying again…",
      ),
  );
}
