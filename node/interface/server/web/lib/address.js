// The address bar, which holds the page that is shown and its filters: `#/jobs?state=failed`.

import { withQuery } from "./api.js";

export function address() {
  const [path, query] = location.hash.slice(1).split("?");
  return { path: path || "/", query: new URLSearchParams(query) };
}

/**
 * Notes filters there, so that they outlast a reload, without adding to the history.
 * @param {import("./api.js").Query} filters
 */
export function remember(filters) {
  const { path, query } = address();
  history.replaceState(
    null,
    "",
    withQuery(`#${path}`, { ...Object.fromEntries(query), ...filters }),
  );
}

/** @param {string} id */
export const jobLink = (id) => `#/jobs/${id}`;

/** @param {string} title */
export function entitle(title) {
  document.title = `${title} · SmartGRID`;
}
