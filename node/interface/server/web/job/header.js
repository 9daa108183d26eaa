// The top of a job's page: what it is, how far it has got, and what can be done with it.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, moment, number } from "../lib/format.js";
import { badge, button, progress, STATES } from "../lib/parts.js";

/** @param {NonNullable<Job["custody"]>} custody */
function custody({ home, keepers }) {
  const named = (/** @type {Holder} */ { name, trouble }) =>
    trouble ? `${name} (which ${trouble})` : name;
  if (keepers.length === 0) return "seeking its keepers";
  const where = home ? `at home at ${named(home)}` : "without a home";
  return `${where}, kept by ${keepers.map(named).join(" and ")}`;
}

/** @param {import("./page.js").Scope} scope */
export function headerPart({ route, act, draw }) {
  let isAsking = false;

  /** @param {boolean} asks */
  function ask(asks) {
    isAsking = asks;
    draw();
  }

  /**
   * The first button stays the same element throughout, and so keeps the focus.
   * @param {Job} job
   */
  function actions(job) {
    if (job.name === null || job.state === "succeeded") return null;
    if (job.ended) return button("Retry", () => act(() => post(`${route}/retry`)), "primary");
    if (job.state === "cancelled") return button("Stopping…", false);
    if (!isAsking) return button("Cancel job", () => ask(true));
    const cancel = () => act(() => post(`${route}/cancel`).finally(() => ask(false)));
    return [button("Keep it", () => ask(false)), button("Stop its tasks", cancel, "danger")];
  }

  return (/** @type {Job} */ job) => {
    const { id, tasks, planned } = job;
    const size =
      counted(planned ?? tasks.total, "task") + (planned === null && !job.ended ? " so far" : "");
    return h(
      "header.job",
      {},
      h(
        "div.title",
        {},
        h(
          "div.heading",
          {},
          h("h1", {}, job.name || id),
          h("span", { role: "status" }, badge(job.state)),
        ),
        h("div.tools", {}, actions(job)),
      ),
      h(
        "p.muted",
        {},
        h("code", {}, id),
        ` · ${size} · submitted ${moment(job.submitted)}`,
        job.user && ` by ${job.user}`,
        job.custody && ` · ${custody(job.custody)}`,
      ),
      progress(tasks, planned),
      h(
        "p.counts",
        {},
        STATES.filter((state) => tasks[state] > 0).map((state) =>
          badge(state, `${number(tasks[state])} ${state}`),
        ),
      ),
      job.name === null &&
        h(
          "p.muted",
          {},
          "This job is at home at another node, which shows only its states and sites.",
        ),
    );
  };
}
