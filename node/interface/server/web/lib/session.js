// The token. It lives only as long as the page's tabs, and in no cookie, so a browser never sends
// it unasked.

const KEY = "smartgrid-token";

/** The page's other tabs. Only this origin can speak here. */
const tabs = new BroadcastChannel(KEY);

/** Fires `change`, with the reason for a sign-out as its `detail`. */
export const session = new EventTarget();

export const token = () => sessionStorage.getItem(KEY);

/** @param {string} secret */
export function signIn(secret) {
  sessionStorage.setItem(KEY, secret);
  session.dispatchEvent(new CustomEvent("change"));
}

/** @param {string} [reason] */
export function signOut(reason) {
  if (token()) tabs.postMessage({ ended: token(), reason });
  sessionStorage.removeItem(KEY);
  session.dispatchEvent(new CustomEvent("change", { detail: reason }));
}

/** Signs in as another tab has, if one is open: a link opened in a new tab starts with nothing. */
export const borrowToken = () => tabs.postMessage({ wanted: true });

tabs.onmessage = ({ data }) => {
  if (data.wanted && token()) tabs.postMessage({ lent: token() });
  if (data.lent && !token()) signIn(data.lent);
  if (data.ended && data.ended === token()) signOut(data.reason);
};

/**
 * The token in a link, or the text itself, if it can be one.
 * @param {string} text
 */
export function tokenIn(text) {
  const secret = text.trim().replace(/^.*#token=/, "");
  return /^[!-~]{1,500}$/.test(secret) ? secret : null;
}
