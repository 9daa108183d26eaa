// The system's Chromium, headless.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

import { PATIENCE_MS, ROOT } from "./lab.js";

/** Fails without one. `CHROMIUM` names it, if it is not on the PATH. */
export function launch() {
  const places = process.env.PATH.split(delimiter);
  const candidates = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
    places.map((it) => join(it, name)),
  );
  const executablePath = process.env.CHROMIUM ?? candidates.find(existsSync);
  if (!executablePath)
    throw new Error("there is no chromium on the PATH: install it, or set CHROMIUM");
  // No name resolves, so that nothing beyond loopback is ever dialled.
  return chromium.launch({
    executablePath,
    args: ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
}

/** A tab of a new profile. With `WEB_FROM_DISK` set, the page is that of the source tree, not the binary's. */
export async function newTab(browser, options) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  if (process.env.WEB_FROM_DISK) {
    await context.route("**/web/**", (route) =>
      route.fulfill({
        path: join(ROOT, "node/interface/server", new URL(route.request().url()).pathname),
      }),
    );
  }
  return context.newPage();
}
