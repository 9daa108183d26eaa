// A value from the node that is kept fresh.

import { Problem } from "./api.js";
import { connection } from "./connection.js";
import { pause, whileVisible } from "./time.js";

/** The least time between two loads. A slow one is followed by a longer rest. */
const REST_MS = 400;
const RETRY_MS = 2000;
const IDLE_MS = 60_000;

/** @template T */
export class Live {
  /** @type {T | undefined} The latest that was loaded. It stays through an outage. */
  value;
  /** @type {Problem | undefined} Why the latest load failed. */
  problem;

  #stale = new AbortController();
  #obsolete = new AbortController();

  /**
   * @param {AbortSignal} signal
   * @param {(signal: AbortSignal) => Promise<T>} load
   * @param {() => void} draw Called after each load.
   * @param {number} period How often it is loaded without being asked to.
   */
  constructor(signal, load, draw, period = IDLE_MS) {
    this.period = period;
    connection.addEventListener("back", () => this.reload(), { signal });
    whileVisible(signal, async (signal) => {
      const obsolete = (this.#obsolete = new AbortController());
      const stale = (this.#stale = new AbortController());
      const stop = () => this.reload();
      signal.addEventListener("abort", stop);

      const began = performance.now();
      const outcome = await load(obsolete.signal).then(
        (value) => ({ value, problem: undefined }),
        (error) => ({ problem: Problem.from(error) }),
      );
      if (obsolete.signal.aborted) return false;
      Object.assign(this, outcome);
      draw();
      const rest = Math.max(REST_MS, 2 * (performance.now() - began));
      await Promise.all([
        pause(rest, obsolete.signal),
        pause(this.problem ? RETRY_MS : this.period, stale.signal),
      ]);
      return false;
    });
  }

  /** It may have changed: loads it again soon. */
  refresh() {
    this.#stale.abort();
  }

  /** The user wants something else: drops the load under way, and starts another at once. */
  reload() {
    this.#obsolete.abort();
    this.refresh();
  }
}
