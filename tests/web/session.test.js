import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";

import { newTab } from "./support/browser.js";
import { BINARY } from "./support/lab.js";
import { column, says, shows, suite } from "./support/suite.js";

const it = suite({ home: 2 });

test("a link signs in and leaves the address bar; that lasts, also in a new tab, until signing out", async (t) => {
  const page = await it.visit(t);
  await page.getByText("This node is alone so far").waitFor();
  assert.equal(page.url(), `${it.home.url}/`);
  await page.reload();
  await shows(page.locator(".who"), ["operator at home"]);
  const second = await page.context().newPage();
  await second.goto(`${it.home.url}/#/jobs`);
  await shows(second.locator("h1"), ["Jobs"]);
  await page.getByRole("button", { name: "Sign out" }).click();
  await shows(second.locator("h1"), ["Sign in"]);
  await page.reload();
  await shows(page.locator("h1"), ["Sign in"]);
});

test("a user signs in after a wrong token, sees only their own, and is put out by a revocation", async (t) => {
  await it.home.submit("true");
  const { token, id } = await it.home.json("token", "create", "ada");
  const page = await it.visit(t, "/jobs", { token: null });
  for (const [wrong, answer] of [
    ["two wörds", /is no token/],
    ["wrong", /not/],
  ]) {
    await page.getByLabel("Token").fill(wrong);
    await page.keyboard.press("Enter");
    await says(page.getByRole("alert"), answer);
  }
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  await shows(page.locator(".who"), ["ada at home"]);
  await page.getByText("No jobs yet").waitFor();

  await it.home.run("token", "revoke", id);
  await shows(page.locator("h1"), ["Sign in"]);
  await page.getByRole("alert").waitFor();
});

test("when the node dies the page says so, keeps what it has, and goes on after a restart", async (t) => {
  const job = await it.home.submit(`echo before; ${it.lab.gate("restart")}; echo after`);
  const page = await it.visit(t, `/jobs/${job}`);
  const [log, banner] = [page.getByRole("group", { name: "Log" }), page.locator("#connection")];
  await shows(log, ["before"]);

  await it.home.stop();
  await says(banner, /does not answer/);
  await shows(log, ["before"]);
  await page.getByRole("button", { name: "Cancel job" }).click();
  await page.getByRole("button", { name: "Stop its tasks" }).click();
  await says(page.getByRole("alert").first(), /does not answer/);

  await it.lab.openGate("restart");
  await it.home.start();
  await shows(banner, [""]);
  await shows(page.locator("header.job [role=status]"), ["succeeded"]);
  await shows(log, ["before\nafter"]);
  await shows(page.getByRole("alert"), []);
});

test("the demo's link opens a community in which work moves", async (t) => {
  const demo = spawn(BINARY, ["demo"], { ...it.lab.options, stdio: ["ignore", "ignore", "pipe"] });
  t.after(() => demo.kill("SIGINT") && once(demo, "exit"));
  let link;
  for await (const line of createInterface(demo.stderr))
    if ((link = /http:\S+/.exec(line)?.[0])) break;

  const page = await newTab(it.browser, { reducedMotion: "reduce" });
  t.after(() => page.context().close());
  await page.goto(link);
  await shows(column(page, "Sites", 1), ["lab-1", "lab-2", "lab-3", "laptop this node"]);
  await page.locator(".sent .spark").first().waitFor({ state: "attached" });
});
