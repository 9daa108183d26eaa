// What the page fetches and draws is bounded, however large the job.

import assert from "node:assert/strict";
import { test } from "node:test";

import { eventually } from "./support/lab.js";
import { column, saved, says, shows, suite } from "./support/suite.js";

const it = suite({ home: 4 });
const log = (page) => page.getByRole("group", { name: "Log" });

test("a job of 100,000 tasks can be watched, searched and cancelled", async (t) => {
  const script = `[ $SMARTGRID_TASK -le 600 ] || ${it.lab.gate("never")}; [ $((SMARTGRID_TASK % 250)) != 0 ]`;
  // Such tasks wait in no lane, and so start strictly in order.
  const job = await it.home.submit(script, "--array", "1-100000", "--at-most-once");
  const page = await it.visit(t, `/jobs/${job}`);
  const sizes = [];
  page.on(
    "response",
    (answer) =>
      /\/jobs\//.test(answer.url()) && sizes.push(Number(answer.headers()["content-length"] ?? 0)),
  );
  const tasks = column(page, "Tasks", 1);

  await shows(page.locator(".counts .badge"), [
    "598 succeeded",
    "2 failed",
    "4 running",
    "99,396 waiting",
  ]);
  await says(page.getByRole("region", { name: "What went wrong" }), /Task 250 .* 1 more/);
  await shows(page.locator(".areas path"), ["", "", ""]);
  for (const [state, indices] of [
    ["failed", ["250", "500"]],
    ["running", ["601", "602", "603", "604"]],
  ]) {
    await page.getByLabel("State").selectOption(state);
    await shows(tasks, indices);
  }
  await page.getByLabel("State").selectOption("waiting");
  await shows(tasks.first(), ["605"]);
  await page.getByRole("button", { name: "Next" }).click();
  await shows(tasks.first(), ["617"]);
  await page.getByLabel("Go to task").fill("100000");
  await page.keyboard.press("Enter");
  await says(page.getByRole("region", { name: "Output" }), /Task 100000\s+waiting/);

  await it.home.run("cancel", job);
  await page.getByLabel("State").selectOption("cancelled");
  await shows(tasks.first(), ["601"]);
  await eventually(async () => {
    const [{ steps }, { tasks }] = [
      await it.home.get(`/jobs/${job}/flow`),
      await it.home.json("status", job),
    ];
    assert.deepEqual([steps[0].tasks, tasks.cancelled], [tasks, 99_400]);
  });
  assert.ok((await page.locator("*").count()) < 500);
  assert.ok(sizes.length > 0 && Math.max(...sizes) < 100_000);
});

test("of a huge log only the end is shown, live or not, and all can be saved", async (t) => {
  const job = await it.home.submit(`seq 3000000; ${it.lab.gate("huge")}`);
  const showsTheEnd = async (page) => {
    await says(log(page), /2999999\n3000000\n$/);
    assert.ok((await log(page).locator(".stdout").textContent()).length <= 200_000);
    assert.ok((await page.locator(".log.cut, .log .note").count()) > 0);
  };
  await showsTheEnd(await it.visit(t, `/jobs/${job}`));
  await it.lab.openGate("huge");
  const page = await it.visit(t, `/jobs/${await it.home.until(job)}`);
  await showsTheEnd(page);
  const sent = await (await it.home.fetch(`/jobs/${job}/logs?tail=8`)).text();
  assert.ok(sent.length < 200 && sent.endsWith("3000000\n"));
  assert.equal(
    (await saved(page.getByRole("button", { name: "Save stdout" }))).bytes.length,
    22_888_896,
  );
});
