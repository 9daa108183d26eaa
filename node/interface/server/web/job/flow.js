// A job's flow: its outermost steps from left to right, and each skeleton as a box round its parts.

import { h, render } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { card, ended, progress } from "../lib/parts.js";

/** @import { Content } from "../lib/dom.js" */

/** So many steps are drawn. One that many skeletons use counts in each. */
const MAX_BOXES = 200;
/** The parts with these roles are alternatives or run side by side, and so are stacked. */
const STACKED = new Set(["then", "else", "fork", "solve"]);
const LOOPS = new Set(["while", "for", "divide"]);

/**
 * @param {import("./page.js").Scope} scope
 * @param {import("../lib/live.js").Live<Flow>} live
 */
export function flowPart({ choice, choose, signal }, live) {
  const element = Object.assign(document.createElement("div"), { className: "flow" });
  const arrows = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  // The arrows go by where the browser has put the boxes.
  const observer = new ResizeObserver(() => live.value && drawArrows(live.value));
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());

  /** @param {Flow} flow */
  function boxes({ roots, steps }) {
    const byName = new Map(steps.map((step) => [step.name, step]));
    let count = 0;

    /** @type {(name: string, role?: string) => Content} */
    function box(name, role) {
      const step = byName.get(name);
      if (!step || ++count > MAX_BOXES) return null;
      // A part that is written in place is named after its role.
      const title = role && name.includes(".") ? name.replace(/^.*?([^.]+(\.\d+)?)$/, "$1") : name;
      const remark =
        step.when !== "success"
          ? `when ${step.when}`
          : role && !title.startsWith(role) && role !== "pipe" && role;
      const props = { "data-root": !role && name };
      if (step.kind === "run") return command(step, title, remark, props);
      const stages = stack(step.parts).map((parts) =>
        parts.map((part) => box(part.step, part.role)).filter(Boolean),
      );
      return h(
        "div.skeleton",
        props,
        h(
          "p",
          {},
          h("b", {}, title),
          [step.kind + (LOOPS.has(step.kind) ? " ↻" : ""), remark].filter(Boolean).join(" · "),
        ),
        h(
          "div.stages",
          {},
          stages.map((stage) => stage.length > 0 && h("div.stack", {}, stage)),
        ),
      );
    }

    const drawn = layers(roots.slice(0, MAX_BOXES), byName).map((layer) =>
      h(
        "div.stack",
        {},
        layer.map((it) => box(it)),
      ),
    );
    return [
      drawn,
      Math.max(count, roots.length) > MAX_BOXES &&
        h("p.muted", {}, `Only ${MAX_BOXES} steps are drawn.`),
    ];
  }

  /** @type {(step: Step, title: string, remark: Content, props: object) => Content} */
  function command({ name, tasks }, title, remark, props) {
    const isChosen = choice.step === name;
    const state = tasks.running ? "running" : tasks.failed + tasks.lost ? "failed" : "waiting";
    const done = `${number(ended(tasks) - tasks.skipped)} of ${number(tasks.total)}`;
    const count = !tasks.total ? "not reached" : tasks.skipped === tasks.total ? "skipped" : done;
    return h(
      "button.step",
      {
        ...props,
        "data-state": state,
        "aria-pressed": String(isChosen),
        title: `List the tasks of ${name}`,
        onclick: () => choose({ step: isChosen ? "" : name }),
      },
      h("b", {}, title),
      progress(tasks),
      h(
        "small",
        {},
        count,
        tasks.failed > 0 && `, ${number(tasks.failed)} failed`,
        remark && [" · ", remark],
      ),
    );
  }

  /** @param {Flow} flow */
  function drawArrows({ steps }) {
    const roots = /** @type {HTMLElement[]} */ ([...element.querySelectorAll("[data-root]")]);
    const byName = new Map(roots.map((root) => [root.dataset.root, root]));
    const paths = steps.flatMap(({ name, after, follows }) =>
      [...after, ...follows].map((earlier) => {
        const [from, to] = [byName.get(earlier), byName.get(name)];
        return from && to && arrow(from, to, follows.includes(earlier));
      }),
    );
    render(arrows, paths);
  }

  return () => {
    if (!live.value || live.value.steps.length < 2) return null;
    render(element, arrows, boxes(live.value));
    drawArrows(live.value);
    const key =
      live.value.steps.some((step) => step.follows.length > 0) &&
      h("span.muted", {}, "Dashed: task by task");
    return card("Flow", key, h("div.scroller", {}, element));
  };
}

/**
 * The outermost steps, each one layer beyond the last that it waits for.
 * @param {string[]} roots
 * @param {Map<string, Step>} steps
 */
function layers(roots, steps) {
  /** @type {Map<string, number>} */
  const depths = new Map();
  for (const name of roots) {
    const { after = [], follows = [] } = steps.get(name) ?? {};
    depths.set(name, Math.max(-1, ...[...after, ...follows].map((it) => depths.get(it) ?? 0)) + 1);
  }
  return [...Map.groupBy(roots, (name) => depths.get(name)).values()];
}

/** @param {Step["parts"]} parts */
function stack(parts) {
  /** @type {Step["parts"][]} */
  const stages = [];
  for (const part of parts) {
    const last = stages.at(-1);
    const isBeside =
      last && STACKED.has(part.role) && (part.role === "solve" || STACKED.has(last[0].role));
    if (isBeside) last.push(part);
    else stages.push([part]);
  }
  return stages;
}

/**
 * @param {HTMLElement} from
 * @param {HTMLElement} to
 * @param {boolean} isTaskByTask
 */
function arrow(from, to, isTaskByTask) {
  const [x1, y1] = [from.offsetLeft + from.offsetWidth, from.offsetTop + from.offsetHeight / 2];
  const [x2, y2] = [to.offsetLeft - 3, to.offsetTop + to.offsetHeight / 2];
  // One that skips a layer dips below it, or it would seem to end there.
  const dip = to.parentElement?.previousElementSibling === from.parentElement ? 0 : 62;
  const pull = Math.min(60, (x2 - x1) / 2);
  return [
    h("path", {
      class: isTaskByTask && "follows",
      d: `M${x1} ${y1}C${x1 + pull} ${y1 + dip} ${x2 - pull - dip} ${y2 + dip} ${x2 - 6} ${y2}`,
    }),
    h("path.tip", { d: `M${x2} ${y2}l-7 -4v8z` }),
  ];
}
