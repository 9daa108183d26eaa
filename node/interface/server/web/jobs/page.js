// The list of jobs, the newest first.

import { entitle, jobLink, remember } from "../lib/address.js";
import { request, withQuery } from "../lib/api.js";
import { h, render, valueOf } from "../lib/dom.js";
import { news } from "../lib/events.js";
import { moment, number } from "../lib/format.js";
import { Live } from "../lib/live.js";
import { Pager } from "../lib/pager.js";
import { badge, empty, ended, filter, loaded, progress, table } from "../lib/parts.js";

const PAGE = 50;
const STATES = ["waiting", "running", "succeeded", "failed", "cancelled"];
const COLUMNS = [
  "Job|grow",
  "State",
  "Progress",
  "Sites|wide muted",
  "Submitted|wide muted number",
];

/** @param {Context} context */
export function jobsPage({ root, signal, node, query }) {
  const filters = {
    name: query.get("name") ?? "",
    state: query.get("state") ?? "",
    user: query.get("user") ?? "",
  };
  const pager = new Pager(() => live.reload());
  /** @type {Live<Awaited<ReturnType<typeof look>>>} */
  const live = new Live(signal, look, draw);
  news.addEventListener("job", () => live.refresh(), { signal });

  /** @param {AbortSignal} signal */
  async function look(signal) {
    const answer = await request(
      withQuery("/jobs", { ...filters, limit: PAGE, before: pager.cursor }),
      { signal },
    );
    const next = /before=([\w-]+)>/.exec(answer.headers.get("link") ?? "")?.[1] ?? null;
    return { jobs: /** @type {Job[]} */ (await answer.json()).reverse(), next };
  }

  /** @param {Partial<typeof filters>} change */
  function narrow(change) {
    remember(Object.assign(filters, change));
    pager.restart();
    draw();
  }

  /** @type {(key: "name" | "user", label: string) => ReturnType<typeof h>} */
  const search = (key, label) =>
    h("input", {
      key,
      type: "search",
      "aria-label": label,
      placeholder: label,
      value: query.get(key),
      oninput: (/** @type {Event} */ event) => narrow({ [key]: valueOf(event).trim() }),
    });

  /** @param {{ jobs: Job[], next: string | null }} page */
  function list({ jobs, next }) {
    const none = Object.values(filters).some(Boolean)
      ? empty(next ? "None of the newest jobs matches" : "No job matches")
      : empty(
          "No jobs yet",
          h("a", { href: "#/submit" }, "Submit one"),
          ", or try ",
          h("code", {}, "smartgrid run -- hostname"),
        );
    return [
      jobs.length ? table("Jobs", COLUMNS, jobs.map(row)) : none,
      pager.view(next, ["Newer", "Older"]),
    ];
  }

  function draw() {
    render(
      root,
      h(
        "header.title",
        {},
        h("h1", {}, "Jobs"),
        h(
          "div.tools",
          { role: "search" },
          search("name", "Name"),
          !node.user && search("user", "User"),
          filter("state", filters.state, STATES, (state) => narrow({ state })),
        ),
      ),
      h("section.card.jobs", {}, loaded(live, list)),
    );
  }

  entitle("Jobs");
  draw();
}

/** @param {Job} job */
function row({ id, name, user, state, tasks, planned, sites, submitted }) {
  const names = sites.map((site) => site.name);
  return {
    key: id,
    cells: [
      [h("a.subject", { href: jobLink(id) }, name || id), h("small", {}, id, user && ` · ${user}`)],
      badge(state),
      [
        progress(tasks, planned),
        h("small", {}, `${number(ended(tasks))} of ${number(planned ?? tasks.total)}`),
      ],
      names.length > 3 ? `${names.length} sites` : names.join(", "),
      h("time", { datetime: submitted }, moment(submitted)),
    ],
  };
}
