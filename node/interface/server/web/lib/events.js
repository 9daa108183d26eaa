// The node's event stream: it says when to look again, and whether the node is there at all.

import { chunks, request } from "./api.js";
import { pause, whileVisible } from "./time.js";

const RETRY_MS = 1000;
/** A node sends a heartbeat every 15 s. A cable that is pulled sends nothing. */
const SILENCE_MS = 40_000;

/** Fires `job`, with the job's id as its `detail`, and `reset` when anything may have changed. */
export const news = new EventTarget();

/**
 * Keeps listening, through any outage.
 * @param {AbortSignal} signal
 * @param {(isConnected: boolean) => void} report
 */
export function listen(signal, report) {
  return whileVisible(signal, async (signal) => {
    const silence = new AbortController();
    let timer = setTimeout(() => silence.abort(), SILENCE_MS);
    try {
      const answer = await request("/events", {
        signal: AbortSignal.any([signal, silence.signal]),
      });
      report(true);
      news.dispatchEvent(new Event("reset"));
      for await (const { name, data } of events(answer)) {
        clearTimeout(timer);
        timer = setTimeout(() => silence.abort(), SILENCE_MS);
        if (name === "job")
          news.dispatchEvent(new CustomEvent(name, { detail: JSON.parse(data).id }));
        if (name === "reset") news.dispatchEvent(new Event(name));
      }
    } catch {
      if (!signal.aborted) report(false);
    }
    clearTimeout(timer);
    await pause(RETRY_MS, signal);
    return false;
  });
}

/**
 * Server-sent events. `EventSource` would do this, but cannot send a token.
 * @param {Response} answer
 */
async function* events(answer) {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const chunk of chunks(answer)) {
    const blocks = (rest + decoder.decode(chunk, { stream: true })).split("\n\n");
    rest = blocks.pop() ?? "";
    for (const block of blocks) {
      const field = (/** @type {string} */ name) =>
        block
          .split("\n")
          .find((line) => line.startsWith(`${name}:`))
          ?.slice(name.length + 1)
          .trim();
      yield { name: field("event"), data: field("data") ?? "" };
    }
  }
}
