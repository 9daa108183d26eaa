// The token. A tab has only the one that it was given, and keeps it in no cookie, so a browser never
// sends it unasked.

const KEY = "smartgrid-token";

/** Fires `change`, with the reason for a sign-out as its `detail`. */
export const session = new EventTarget();

/**
 * Where all tabs note a token's last sign-out, for those that are away meanwhile. Its 32 bits tell
 * nothing of the token.
 * @param {string} secret
 */
function signOutKey(secret) {
  const mix = (/** @type {number} */ sum, /** @type {string} */ letter) =>
    Math.imul(sum ^ letter.charCodeAt(0), 16_777_619);
  return `smartgrid-signed-out-${[...secret].reduce(mix, 1) >>> 0}`;
}

/** @returns {string | null} */
export function token() {
  const given = JSON.parse(sessionStorage.getItem(KEY) ?? "null");
  if (given && localStorage.getItem(signOutKey(given.secret)) === given.lastSignOut)
    return given.secret;
  sessionStorage.removeItem(KEY);
  return null;
}

let announced = token();

/** @param {string} [reason] */
function announce(reason) {
  announced = token();
  // Filters are their user's.
  if (!announced) history.replaceState(null, "", location.href.split("?")[0]);
  session.dispatchEvent(new CustomEvent("change", { detail: reason }));
}

/** @param {string} secret */
export function signIn(secret) {
  const lastSignOut = localStorage.getItem(signOutKey(secret));
  sessionStorage.setItem(KEY, JSON.stringify({ secret, lastSignOut }));
  announce();
}

/**
 * Signs out every tab that has this one's token.
 * @param {string} [reason]
 */
export function signOut(reason) {
  const secret = token();
  if (secret) localStorage.setItem(signOutKey(secret), String(Math.random()));
  announce(reason);
}

for (const name of ["storage", "pageshow"])
  addEventListener(name, () => token() === announced || announce());

/**
 * The token in a link, or the text itself, if it can be one.
 * @param {string} text
 */
export function tokenIn(text) {
  const secret = text.trim().replace(/^.*#token=/, "");
  return /^[!-~]{1,500}$/.test(secret) ? secret : null;
}
