// Whether the node is there. A browser has only six connections to it for all its windows, so the
// page asks again and again, and holds none open to listen.

import { abandonLoads, request } from "./api.js";
import { pause, whileVisible } from "./time.js";

const PERIOD_MS = 2000;
const PATIENCE_MS = 4000;

/** Fires `back` when the node answers again after an outage. */
export const connection = new EventTarget();

/**
 * @param {AbortSignal} signal
 * @param {(isConnected: boolean) => void} report
 */
export function watchConnection(signal, report) {
  let wasConnected = true;
  return whileVisible(signal, async (signal) => {
    const asked = request("/node", {
      signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]),
    });
    const isConnected = await asked.then((it) => it.json()).then(Boolean, () => false);
    if (signal.aborted) return false;
    report(isConnected);
    if (!isConnected) abandonLoads();
    else if (!wasConnected) connection.dispatchEvent(new Event("back"));
    wasConnected = isConnected;
    await pause(isConnected ? PERIOD_MS : PERIOD_MS / 4, signal);
    return false;
  });
}
