import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";

import { column, region, saved, says, shows, suite } from "./support/suite.js";

const it = suite({ home: 2 });
const MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>";

test("the page comes with a strict policy, and the API allows no other origin", async () => {
  const { headers } = await fetch(it.home.url);
  const policy = headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);
  assert.doesNotMatch(policy, /unsafe/);
  assert.deepEqual(
    [headers.get("x-content-type-options"), headers.get("referrer-policy")],
    ["nosniff", "no-referrer"],
  );
  assert.equal((await it.home.fetch("/node")).headers.get("access-control-allow-origin"), null);
});

test("names, values, labels, logs and file names stay text", async (t) => {
  await it.lab.add("evil", 0, "--label", "motto=<b>x</b>");
  const name = "<img src=x onerror=alert(3)>\u202egpj.html";
  const lines = await it.lab.write("lines.txt", MARKUP);
  const script = `printf '\\033[31m%s\\033[0m\\007' "$line"; mkdir out; echo "$line" > 'out/${name}'; exit 1`;
  const job = await it.home.submit(
    script,
    "--name",
    MARKUP,
    "--each-line",
    lines,
    "--output",
    "out",
  );

  const page = await it.visit(t);
  const isInert = async () =>
    assert.equal(await page.locator("main img, main script, main code b").count(), 0);
  await page.getByRole("button", { name: /^evil/ }).click();
  await says(region(page, "Site"), /motto=<b>x<\/b>/);
  await isInert();
  await page.getByRole("link", { name: "Jobs" }).click();
  await page.getByRole("link", { name: MARKUP }).waitFor();
  await isInert();
  await page.goto(`${it.home.url}/#/jobs/${job}`);
  await shows(page.locator("h1"), [MARKUP]);
  await shows(column(page, "Tasks", 1), [`0 line=${MARKUP}`]);
  await shows(page.getByRole("group", { name: "Log" }), [`${MARKUP}\ufffd`]);
  await shows(column(page, "Files", 1), [`_failed/0/out/${name.replace("\u202e", "\ufffd")}`]);
  await isInert();

  const file = await saved(column(page, "Files", 1).getByRole("button"));
  assert.equal(file.bytes.toString(), `${MARKUP}\n`);
  assert.ok(
    file.url.startsWith(`${it.home.url}/api/v1/downloads/`) && !file.url.includes(it.home.token),
  );
  assert.equal((await fetch(file.url)).status, 404);
});

test("a ticket gives a file as an attachment, and no more than its maker may have", async () => {
  const job = await it.home.until(
    await it.home.submit(`echo '${MARKUP}' > a.html`, "--output", "a.html"),
  );
  const redeem = async (route, token) => {
    const issued = await it.home.fetch("/downloads", {
      token,
      json: { route, name: 'a"\r\n.html' },
    });
    return issued.ok ? fetch(it.home.url + (await issued.json()).url) : issued;
  };
  const route = `/jobs/${job}/file?task=0&path=a.html`;
  const { headers } = await redeem(route);
  assert.equal(headers.get("content-type"), "application/octet-stream");
  assert.equal(headers.get("content-disposition"), "attachment; filename*=UTF-8''a%22%0D%0A.html");
  assert.equal((await redeem(route, await it.home.run("token", "create", "eve"))).status, 404);
  assert.equal((await redeem(route, "wrong")).status, 401);
  assert.equal((await redeem("/store")).status, 400);
});

test("another origin cannot act, read or frame through a signed-in browser", async (t) => {
  const server = createServer((_, answer) =>
    answer.setHeader("content-type", "text/html").end("<body>"),
  ).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  const job = await it.home.submit(it.lab.gate("origin"));
  const page = await it.visit(t, `/jobs/${job}`);
  await shows(page.locator("header.job [role=status]"), ["running"]);
  assert.deepEqual(await page.context().cookies(), []);

  const other = await page.context().newPage();
  await other.goto(`http://127.0.0.1:${server.address().port}`);
  const cancel = `${it.home.url}/api/v1/jobs/${job}/cancel`;
  const outcomes = await other.evaluate(
    async ([url, cancel]) => {
      const frame = Object.assign(document.createElement("iframe"), { src: url });
      await new Promise((loaded) => ((frame.onload = loaded), document.body.append(frame)));
      const tries = [
        fetch(cancel, { method: "POST", mode: "no-cors", credentials: "include" }),
        fetch(`${url}/api/v1/jobs`, { credentials: "include" }),
        fetch(cancel, { method: "POST", headers: { authorization: "Bearer guess" } }),
      ];
      return (await Promise.allSettled(tries)).map((it) => it.value?.type ?? "refused");
    },
    [it.home.url, cancel],
  );
  assert.deepEqual(outcomes, ["opaque", "refused", "refused"]);
  assert.match(other.frames()[1].url(), /^chrome-error:/);

  const post = (action) =>
    document.body
      .appendChild(Object.assign(document.createElement("form"), { action, method: "post" }))
      .submit();
  const [answer] = await Promise.all([other.waitForResponse(cancel), other.evaluate(post, cancel)]);
  assert.equal(answer.status(), 401);
  assert.equal((await it.home.json("status", job)).state, "running");
});
