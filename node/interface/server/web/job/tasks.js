// A job's tasks, a page at a time.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { byName, duration } from "../lib/format.js";
import { Pager } from "../lib/pager.js";
import { badge, card, empty, filter, loaded, STATES, table } from "../lib/parts.js";

const PAGE = 12;
/** So many steps are offered as a filter. */
const MAX_STEPS = 200;

/**
 * @param {import("./page.js").Scope} scope
 * @param {import("../lib/live.js").Live<Flow> | undefined} flow
 */
export function tasksPart({ route, follow, choice, choose, open, changes }, flow) {
  const pager = new Pager("tasks", () => live.reload());
  /** @type {import("../lib/live.js").Live<Task[]>} */
  const live = follow(async (signal) => {
    const { state, step, site } = choice;
    const tasks = await get(`${route}/tasks`, signal, {
      state,
      step,
      site,
      from: pager.cursor,
      limit: PAGE + 1,
    });
    if (!choice.task && tasks.length > 0) choose({ task: String(tasks[0].index) });
    return tasks;
  });
  for (const name of ["state", "step", "site"])
    changes.addEventListener(name, () => {
      // The first task that matches is then shown.
      choose({ task: "" });
      pager.restart();
    });

  /** @param {Task} task */
  function row(task) {
    const index = String(task.index);
    const isCurrent = choice.task === index;
    const step = (flow?.value?.steps.length ?? 0) > 1 && task.step;
    const props = { "aria-pressed": String(isCurrent), onclick: () => open(index) };
    return {
      key: index,
      isCurrent,
      cells: [
        h(
          "button.link.subject",
          props,
          h("b", {}, index),
          step && ` ${step}`,
          h("span.muted", {}, ` ${values(task)}`),
        ),
        badge(task.state),
        task.site,
        task.wall_s !== null && duration(task.wall_s),
      ],
    };
  }

  /** @param {Task[]} tasks */
  function list(tasks) {
    const isFiltered = choice.state || choice.step || choice.site;
    return [
      tasks.length > 0
        ? table(
            "Tasks",
            ["Task|grow", "State", "Site", "Time|number wide"],
            tasks.slice(0, PAGE).map(row),
          )
        : empty(isFiltered ? "No task matches" : "No tasks yet"),
      pager.view(tasks.length > PAGE ? String(tasks[PAGE].index) : null),
    ];
  }

  /** @param {SubmitEvent} event */
  function jump(event) {
    event.preventDefault();
    open(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("task")));
  }

  return (/** @type {Job} */ job) => {
    const steps = (flow?.value?.steps ?? [])
      .filter((step) => step.tasks.total > 0)
      .slice(0, MAX_STEPS);
    const index = {
      name: "task",
      required: true,
      pattern: "\\d{1,15}",
      inputmode: "numeric",
      size: 7,
    };
    const tools = h(
      "div.tools",
      {},
      filter("state", choice.state, STATES, (state) => choose({ state })),
      (steps.length > 1 || choice.step) &&
        filter(
          "step",
          choice.step,
          steps.map((it) => it.name),
          (step) => choose({ step }),
        ),
      filter("site", choice.site, job.sites.map((it) => it.name).sort(byName), (site) =>
        choose({ site }),
      ),
      job.tasks.total > PAGE &&
        flow &&
        h(
          "form",
          { onsubmit: jump },
          h("input", { ...index, placeholder: "Go to…", "aria-label": "Go to task" }),
        ),
    );
    return card("Tasks", tools, loaded(live, list));
  };
}

/** @param {Task} task */
export const values = (task) =>
  Object.entries(task.values)
    .map(([name, value]) => `${name}=${value}`)
    .join(" ");
