// The form for a job file: which of the files it is, and what it would run.

import { h, valueOf } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { prose } from "../lib/parts.js";

/** So many files are offered as the job file. */
const MAX_CANDIDATES = 200;
const MAX_STEPS = 8;

/** @param {string} path */
export const looksLikeJobFile = (path) => /\.(toml|jsdl|jdl|xpdl|sbatch|slurm)$/i.test(path);

/**
 * The files, the likeliest job file first. The node goes by the content, so any may be it.
 * @param {string[]} paths
 */
export function candidates(paths) {
  const rank = (/** @type {string} */ path) =>
    (looksLikeJobFile(path) ? 0 : 1000) + path.split("/").length;
  return paths.toSorted((a, b) => rank(a) - rank(b) || a.localeCompare(b)).slice(0, MAX_CANDIDATES);
}

/**
 * @param {string[]} paths
 * @param {string} value
 * @param {(path: string) => void} choose
 */
export function jobFileField(paths, value, choose) {
  const onchange = (/** @type {Event} */ event) => choose(valueOf(event));
  const options = candidates(paths).map((path) => h("option", { key: path, value: path }, path));
  return (
    paths.length > 1 &&
    h("label.field", {}, h("span", {}, "The job file"), h("select", { value, onchange }, options))
  );
}

/** @param {CheckedJobFile} checked */
export function preview({ format, name, tasks, steps, warnings }) {
  const facts = [
    format.toUpperCase(),
    tasks === null ? "only a run can tell how many tasks" : counted(tasks, "task"),
    steps.length > 1 &&
      `steps ${steps.slice(0, MAX_STEPS).join(", ")}${steps.length > MAX_STEPS ? ", …" : ""}`,
  ];
  return h(
    "div.notice",
    { key: "preview", role: "status", "data-state": warnings.length ? "running" : "succeeded" },
    h("p.lead", {}, `${name ?? "It"} is ready to run`),
    h("p", {}, facts.filter(Boolean).join(" · ")),
    warnings.map((warning) => h("p", {}, h("b", {}, "Warning: "), prose(warning))),
  );
}
