// The top of a job's page: what it is, how far it has got, and what can be done with it.

import { post, remove } from "../lib/api.js";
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
  let hasEnded = false;

  /** @param {boolean} asks */
  function ask(asks) {
    isAsking = asks;
    draw();
  }

  const order = (/** @type {string} */ verb) => () =>
    act(() => post(`${route}/${verb}`).finally(() => ask(false)));

  const erase = () =>
    act(async () => {
      await remove(route).finally(() => ask(false));
      location.hash = "#/jobs";
    });

  /**
   * The first button stays the same element throughout, and so keeps the focus.
   * @param {Job} job
   */
  function actions({ name, state, ended, held }) {
    if (name === null) return null;
    if (state === "cancelled" && !ended) return button("Stopping…", false);
    if (isAsking)
      return [
        button("Keep it", () => ask(false)),
        ended
          ? button("Delete its results", erase, "danger")
          : button("Stop its tasks", order("cancel"), "danger"),
      ];
    if (ended)
      return [
        button("Delete job", () => ask(true)),
        state !== "succeeded" && button("Retry", order("retry"), "primary"),
      ];
    return [
      button("Cancel job", () => ask(true)),
      held ? button("Release", order("release")) : button("Hold", order("hold")),
    ];
  }

  return (/** @type {Job} */ job) => {
    const { id, tasks, planned } = job;
    // The question was about cancelling, and must not turn into one about deleting.
    if (hasEnded !== job.ended) [isAsking, hasEnded] = [false, job.ended];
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
          h("span", { role: "status" }, job.held ? badge("waiting", "held") : badge(job.state)),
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
