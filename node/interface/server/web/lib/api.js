// Requests to the node's API.

import { signOut, token } from "./session.js";

/** An error of the API, or the code `disconnected` if there was no answer. */
export class Problem extends Error {
  /** @param {{ code: string, message: string, hint?: string | null }} body */
  constructor({ code, message, hint }) {
    super(message);
    this.code = code;
    this.hint = hint ?? null;
  }

  /** @param {unknown} error */
  static from(error) {
    if (error instanceof Problem) return error;
    return new Problem({ code: "disconnected", message: "the node does not answer" });
  }
}

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/**
 * A route with the parameters that have a value.
 * @param {string} route
 * @param {Query} query
 */
export function withQuery(route, query) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const text = new URLSearchParams(given.map(([key, value]) => [key, String(value)])).toString();
  return text ? `${route}?${text}` : route;
}

let loads = new AbortController();

/** Gives up on all that is being read. What changes something at the node is left to finish. */
export function abandonLoads() {
  loads.abort();
  loads = new AbortController();
}

/**
 * Gives an answer that is a success, and throws a {@link Problem} otherwise.
 * @param {string} route
 * @param {RequestInit} options
 */
export async function request(route, options = {}) {
  const sent = token();
  const answer = await fetch(`api/v1${route}`, {
    ...options,
    signal: AbortSignal.any([options.signal ?? [], options.method ? [] : loads.signal].flat()),
    headers: { ...options.headers, authorization: `Bearer ${sent}` },
    cache: "no-store",
    credentials: "omit",
    redirect: "error",
  }).catch(rethrow);
  if (answer.ok) return answer;
  const problem = new Problem(await answer.json().catch(rethrow));
  if (answer.status === 401 && sent === token()) signOut(problem.message);
  throw problem;
}

/**
 * @param {unknown} error
 * @returns {never}
 */
function rethrow(error) {
  throw Problem.from(error);
}

/**
 * @param {string} route
 * @param {AbortSignal} signal
 * @param {Query} query
 */
export async function get(route, signal, query = {}) {
  return (await request(withQuery(route, query), { signal })).json().catch(rethrow);
}

/**
 * @param {string} route
 * @param {object} [body] A file is sent as it is, and anything else as JSON.
 * @param {AbortSignal} [signal]
 */
export async function post(route, body, signal) {
  const content =
    body instanceof Blob
      ? { body }
      : { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  return (await request(route, { method: "POST", signal, ...content })).json().catch(rethrow);
}

/** @param {string} route */
export const remove = async (route) =>
  (await request(route, { method: "DELETE" })).json().catch(rethrow);

/**
 * An answer's bytes, as they come.
 * @param {Response} answer
 */
export async function* chunks(answer) {
  const reader = /** @type {ReadableStream<Uint8Array>} */ (answer.body).getReader();
  for (;;) {
    const { done, value } = await reader.read().catch(rethrow);
    if (done) return;
    yield value;
  }
}

/**
 * Has the browser save what a route gives, straight to disk.
 * @param {string} route
 * @param {string} name
 */
export async function download(route, name) {
  const { url } = await post("/downloads", { route, name });
  Object.assign(document.createElement("a"), { href: `.${url}`, download: name }).click();
}
