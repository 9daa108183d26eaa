// One job. Each part is loaded by itself, so that a slow one holds up no other.

import { entitle, remember } from "../lib/address.js";
import { get, Problem } from "../lib/api.js";
import { connection } from "../lib/connection.js";
import { h, render } from "../lib/dom.js";
import { Live } from "../lib/live.js";
import { empty, loaded, problemNote, prose, warningNote } from "../lib/parts.js";
import { descriptionPart } from "./description.js";
import { filesPart } from "./files.js";
import { flowPart } from "./flow.js";
import { headerPart } from "./header.js";
import { resultsPart } from "./results.js";
import { taskPart } from "./task.js";
import { tasksPart } from "./tasks.js";
import { timelinePart } from "./timeline.js";
import { whyPart } from "./why.js";

const PERIOD_MS = 1000;

/**
 * What the parts of the page share.
 * @typedef {object} Scope
 * @property {string} route The job's route in the API.
 * @property {AbortSignal} signal
 * @property {{ state: string, step: string, site: string, task: string }} choice Filters, and the task that is shown.
 * @property {(change: Partial<Scope["choice"]>) => void} choose
 * @property {(task: number | string) => void} open Chooses a task, and brings its output into sight.
 * @property {EventTarget} changes Fires the name of each part of the choice that changes, and `job` after an action.
 * @property {<T>(load: (signal: AbortSignal) => Promise<T>) => Live<T>} follow Loads something as the job changes.
 * @property {(action: () => Promise<{ warnings?: string[] } | void>) => Promise<void>} act Does something, and shows why if it fails.
 * @property {() => void} draw
 */

/**
 * @param {Context} context
 * @param {string} id
 */
export function jobPage({ root, signal, query }, id) {
  /** @type {Live<unknown>[]} */
  const followers = [];
  /** @type {Problem | undefined} */
  let refusal;
  /** @type {((job: Job) => import("../lib/dom.js").Content) | undefined} */
  let view;
  let seen = "";
  /** @type {string[]} */
  let warnings = [];
  const changes = new EventTarget();

  /** @type {Live<Job>} */
  const status = new Live(signal, (signal) => get(`/jobs/${id}`, signal), update, PERIOD_MS);
  connection.addEventListener("back", () => (refusal = undefined), { signal });

  function update() {
    const job = status.value;
    if (job) {
      // `last` may name another job by the next look.
      id = job.id;
      const state = JSON.stringify(job);
      // A retry may end just as the job had ended before.
      if (!seen) changes.dispatchEvent(new Event("job"));
      if (!job.ended || state !== seen) followers.forEach((live) => live.refresh());
      seen = state;
      view ??= assemble(job);
      entitle(job.name || job.id);
    }
    draw();
  }

  /** @param {Job} job */
  function assemble(job) {
    const given = (/** @type {string} */ name) => query.get(name) ?? "";
    /** @type {Scope} */
    const scope = {
      route: `/jobs/${job.id}`,
      signal,
      choice: {
        state: given("state"),
        step: given("step"),
        site: given("site"),
        task: given("task"),
      },
      changes,
      choose(change) {
        remember(Object.assign(scope.choice, change));
        Object.keys(change).forEach((name) => scope.changes.dispatchEvent(new Event(name)));
        draw();
      },
      open(task) {
        scope.choose({ task: String(task) });
        root.querySelector(".task > header")?.scrollIntoView({ block: "nearest" });
      },
      follow(load) {
        const live = new Live(signal, load, draw);
        followers.push(live);
        return live;
      },
      async act(action) {
        [refusal, warnings] = [undefined, []];
        try {
          warnings = (await action())?.warnings ?? [];
        } catch (error) {
          refusal = Problem.from(error);
        }
        seen = "";
        status.reload();
        draw();
        if (refusal) scrollTo(0, 0);
      },
      draw,
    };
    // The name is withheld from those who may see only states and sites.
    const mayRead = job.name !== null;
    /** @type {Live<Flow> | undefined} */
    const steps = mayRead
      ? scope.follow((signal) => get(`${scope.route}/flow`, signal))
      : undefined;
    const header = headerPart(scope);
    const why = whyPart(scope);
    const flow = steps && flowPart(scope, steps);
    const timeline = timelinePart(scope);
    const tasks = tasksPart(scope, steps);
    const task = mayRead && taskPart(scope);
    const results = mayRead && resultsPart(scope);
    const files = mayRead && filesPart(scope);
    const description = mayRead && descriptionPart(scope);
    return (/** @type {Job} */ job) => [
      header(job),
      refusal && problemNote(refusal),
      warningNote(warnings),
      why(job),
      flow?.(),
      timeline(job),
      h("div.pair", { key: "pair" }, tasks(job), task && task()),
      results && results(job),
      files && files(job),
      description && description(job),
    ];
  }

  function draw() {
    const { problem } = status;
    if (problem?.code === "not_found")
      render(root, empty(`There is no job ${id}`, prose(problem.hint ?? "")));
    else
      render(
        root,
        loaded(status, (job) => view?.(job)),
      );
  }

  entitle(id);
  draw();
}
