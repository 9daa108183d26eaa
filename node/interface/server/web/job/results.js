// A sweep's values and metrics, as a table that can be sorted and as a plot.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { byName, number } from "../lib/format.js";
import { Pager } from "../lib/pager.js";
import { badge, button, card, loaded } from "../lib/parts.js";
import { numberIn, plotPart } from "./plot.js";

/** @typedef {{ name: string, isMetric: boolean, cell: (row: Result) => string | undefined }} Column */

const PAGE = 20;
const AT_ONCE = 1000;
const MAX_ROWS = 10_000;
/** Of values, and of metrics. */
const MAX_COLUMNS = 30;

/** @param {import("./page.js").Scope} scope */
export function resultsPart({ route, follow, open, draw }) {
  let isShown = false;
  let order = { by: 0, sign: 1 };
  const pager = new Pager("results", draw);
  const plot = plotPart(draw, open);
  // The node reads a file for each task, so that waits until it is asked for.
  const live = follow(async (signal) => {
    /** @type {Result[]} */
    const rows = [];
    for (let from = 0; isShown && rows.length < MAX_ROWS; from = rows[rows.length - 1].index + 1) {
      const page = await get(`${route}/results`, signal, { from, limit: AT_ONCE });
      rows.push(...page);
      if (page.length < AT_ONCE) break;
    }
    return isShown ? { rows, columns: columnsOf(rows) } : undefined;
  });

  /** @param {number} by */
  function sort(by) {
    order = { by, sign: order.by === by ? -order.sign : 1 };
    pager.restart();
  }

  /** @type {(column: Column, at: number) => import("../lib/dom.js").Content} */
  const heading = ({ name }, at) =>
    h(
      "th",
      {
        scope: "col",
        "aria-sort": order.by === at && (order.sign > 0 ? "ascending" : "descending"),
      },
      h("button.link", { onclick: () => sort(at) }, name),
    );

  /** @param {{ rows: Result[], columns: Column[] }} results */
  function table({ rows, columns }) {
    const { cell } = columns[order.by] ?? columns[0];
    const first = Number(pager.cursor) || 0;
    const sorted = rows.toSorted((a, b) => compare(cell(a), cell(b), order.sign));
    const line = (/** @type {Result} */ row) =>
      h(
        "tr",
        { key: row.index },
        h("td", {}, h("button.link", { onclick: () => open(row.index) }, row.index)),
        h("td", {}, badge(row.state)),
        columns.slice(2).map((it) => h("td", {}, it.cell(row))),
      );
    return [
      h(
        "div.table",
        {},
        h(
          "table",
          { "aria-label": "Results" },
          h("thead", {}, h("tr", {}, columns.map(heading))),
          h("tbody", {}, sorted.slice(first, first + PAGE).map(line)),
        ),
      ),
      pager.view(first + PAGE < rows.length ? String(first + PAGE) : null),
    ];
  }

  function toggle() {
    isShown = !isShown;
    live.reload();
    draw();
  }

  return (/** @type {Job} */ { tasks }) =>
    tasks.total > 1 &&
    card(
      "Results",
      button(isShown ? "Hide the table" : "Show the table", toggle, "small"),
      isShown && [
        tasks.total > MAX_ROWS &&
          h(
            "p.facts",
            {},
            `These are the first ${number(MAX_ROWS)} tasks. “Save all” has the rest too.`,
          ),
        loaded(live, (results) => results && [plot(results.rows, results.columns), table(results)]),
      ],
    );
}

/**
 * @param {Result[]} rows
 * @returns {Column[]}
 */
function columnsOf(rows) {
  const text = (/** @type {unknown} */ value) =>
    value === null || value === undefined
      ? undefined
      : typeof value === "string"
        ? value
        : JSON.stringify(value);
  const brought = (/** @type {"values" | "metrics"} */ kind) =>
    [...new Set(rows.flatMap((row) => Object.keys(row[kind])))]
      .slice(0, MAX_COLUMNS)
      .map((name) => ({
        name,
        isMetric: kind === "metrics",
        cell: (/** @type {Result} */ row) =>
          Object.hasOwn(row[kind], name) ? text(row[kind][name]) : undefined,
      }));
  return [
    { name: "task", isMetric: false, cell: (row) => String(row.index) },
    { name: "state", isMetric: false, cell: (row) => row.state },
    ...brought("values"),
    ...brought("metrics"),
    { name: "seconds", isMetric: true, cell: (row) => text(row.wall_s) },
  ];
}

/**
 * Numbers go before words, and empty cells come last either way.
 * @param {string | undefined} a
 * @param {string | undefined} b
 * @param {number} sign
 */
function compare(a, b, sign) {
  if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
  const [x, y] = [numberIn(a), numberIn(b)];
  if (x !== undefined && y !== undefined) return sign * (x - y);
  return Number(x === undefined) - Number(y === undefined) || sign * byName(a, b);
}
