// The page for those without a token.

import { entitle } from "./lib/address.js";
import { Problem } from "./lib/api.js";
import { h, render } from "./lib/dom.js";
import { problemNote } from "./lib/parts.js";
import { signIn, tokenIn } from "./lib/session.js";

/**
 * @param {HTMLElement} root
 * @param {string} [refusal] What was wrong with the last token.
 */
export function signInPage(root, refusal) {
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const secret = tokenIn(
      String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")),
    );
    if (secret) signIn(secret);
    else signInPage(root, "that is no token, which is one word of letters and digits");
  }

  entitle("Sign in");
  render(
    root,
    h(
      "form.card.sign-in",
      { onsubmit },
      h("h1", {}, "Sign in"),
      h(
        "p.muted",
        {},
        "At the node, ",
        h("code", {}, "smartgrid web"),
        " prints a link that signs its operator in. ",
        "Others get a token from ",
        h("code", {}, "smartgrid token create USER"),
        ".",
      ),
      refusal && problemNote(new Problem({ code: "unauthorized", message: refusal })),
      h(
        "label.field",
        {},
        h("span", {}, "Token"),
        h("input", { name: "token", type: "password", required: true, autocomplete: "off" }),
      ),
      h("button.button.primary", {}, "Sign in"),
    ),
  );
  root.querySelector("input")?.focus();
}
