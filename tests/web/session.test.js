import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";

import { newTab } from "./support/browser.js";
import { BINARY } from "./support/lab.js";
import { column, says, shows, suite } from "./support/suite.js";

const it = suite({ home: 2 });

const signOut = (page) => page.getByRole("button", { name: "Sign out" }).click();

/** Another tab of the same browser. */
async function tab(page, address) {
  const other = await page.context().newPage();
  await other.goto(`${it.home.url}/${address}`);
  return other;
}

test("a link signs in and leaves the address bar; signing out holds, even for a tab that is away", async (t) => {
  const page = await it.visit(t);
  await page.getByText("This node is alone so far").waitFor();
  assert.equal(page.url(), `${it.home.url}/`);
  await page.reload();
  await shows(page.locator(".who"), ["operator at home"]);
  const link = `#token=${it.home.token}`;
  const [open, away] = [await tab(page, link), await tab(page, link)];
  await shows(away.locator(".who"), ["operator at home"]);
  await away.goto(`${it.home.url}/health`);

  await signOut(page);
  await away.goBack();
  await page.reload();
  for (const each of [page, open, away]) await shows(each.locator("h1"), ["Sign in"]);
});

test("no tab gains another's token, or keeps its last user's filters", async (t) => {
  const operator = await it.visit(t);
  const user = await tab(operator, `#token=${(await it.home.json("token", "create", "bo")).token}`);
  await user.getByRole("link", { name: "Jobs" }).click();
  await user.getByLabel("Name").fill("private");
  await signOut(user);
  await user.reload();
  for (const each of [user, await tab(operator, "")]) await shows(each.locator("h1"), ["Sign in"]);
  assert.equal(user.url(), `${it.home.url}/#/jobs`);
  await shows(operator.locator(".who"), ["operator at home"]);
});

test("a frozen node gets a banner, and the page catches up when it thaws", async (t) => {
  const job = await it.home.submit(it.lab.gate("thaw"));
  const page = await it.visit(t, `/jobs/${job}`);
  const [state, banner] = [page.locator("header.job [role=status]"), page.locator("#connection")];
  await shows(state, ["running"]);
  it.home.daemon.kill("SIGSTOP");
  await says(banner, /does not answer/).finally(() => it.home.daemon.kill("SIGCONT"));
  await it.lab.openGate("thaw");
  await shows(banner, [""]);
  await shows(state, ["succeeded"]);
});

test("eight windows follow a running task, and one of them can cancel it", async (t) => {
  const job = await it.home.submit(
    `echo one; ${it.lab.gate("many")}; echo two; ${it.lab.gate("never")}`,
  );
  const pages = [await it.visit(t, `/jobs/${job}`)];
  while (pages.length < 8) {
    pages.push(await tab(pages[0], `#token=${it.home.token}`));
    await pages.at(-1).evaluate((job) => (location.hash = `/jobs/${job}`), job);
    await shows(pages.at(-1).getByRole("group", { name: "Log" }), ["one"]);
  }
  await it.lab.openGate("many");
  for (const page of pages) await shows(page.getByRole("group", { name: "Log" }), ["one\ntwo"]);
  await pages[2].getByRole("button", { name: "Cancel job" }).click();
  await pages[2].getByRole("button", { name: "Stop its tasks" }).click();
  for (const page of pages) await shows(page.locator("header.job [role=status]"), ["cancelled"]);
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
