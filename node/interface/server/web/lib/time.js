// Waiting.

/**
 * Returns after so long, or once a signal is given.
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : milliseconds);
    signal.addEventListener("abort", end);
  });
}

/**
 * Runs some work until it says that it is done, stopping it while the tab is hidden.
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<boolean>} work
 */
export async function whileVisible(signal, work) {
  let isDone = false;
  while (!isDone && !signal.aborted) {
    const turn = new AbortController();
    const stop = () => turn.abort();
    document.addEventListener("visibilitychange", stop, { signal: turn.signal });
    signal.addEventListener("abort", stop, { signal: turn.signal });
    if (document.hidden) await pause(60_000, turn.signal);
    else isDone = await work(turn.signal);
    stop();
  }
}
