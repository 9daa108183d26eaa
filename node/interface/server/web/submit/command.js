// The form for a command, which becomes a job file like any other.

import { Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";

export const COMMAND_FILE = ".command.toml";

/** Each is named after its key in a job file. */
const FIELDS = [
  { name: "name", label: "Name", placeholder: "the command’s start" },
  { name: "array", label: "Array of tasks", placeholder: "one task; or 1-100" },
  { name: "outputs", label: "Outputs to bring home", placeholder: "none; or a.txt, plots" },
  { name: "cores", label: "Cores for each", placeholder: "1", type: "number", min: 1 },
  { name: "memory", label: "Memory for each", placeholder: "none set aside; or 2G" },
  { name: "time", label: "Time limit", placeholder: "none; or 30m" },
];

export function commandFields() {
  const script = {
    name: "script",
    rows: 4,
    required: true,
    spellcheck: "false",
    placeholder: 'echo "hello from $SMARTGRID_SITE"',
  };
  return [
    h("label.field", {}, h("span", {}, "Command"), h("textarea", script)),
    h(
      "p.muted.help",
      {},
      "It runs in ",
      h("code", {}, "/bin/sh"),
      ". In an array, ",
      h("code", {}, "$SMARTGRID_TASK"),
      " is the task’s number.",
    ),
    h(
      "div.fields",
      {},
      FIELDS.map(({ label, ...input }) =>
        h("label.field", {}, h("span", {}, label), h("input", { ...input, autocomplete: "off" })),
      ),
    ),
  ];
}

/**
 * The job file's keys and values, one line for each.
 * @param {FormData} form
 * @param {string[]} paths The files that are sent along.
 */
export function commandLines(form, paths) {
  const text = (/** @type {string} */ name) => String(form.get(name)).trim();
  const script = text("script");
  const literal = (/** @type {string} */ path) => path.replace(/\{\{\w+\}\}/g, "{{$&}}");
  const values = {
    script,
    name: text("name") || [...script.split("\n")[0]].slice(0, 60).join(""),
    array: text("array"),
    outputs: text("outputs")
      .split(",")
      .map((path) => path.trim())
      .filter(Boolean),
    cores: Number(text("cores")),
    memory: text("memory"),
    time: text("time"),
    inputs: [...new Set(paths.map((path) => literal(path.split("/")[0])))],
  };
  const given = Object.entries(values).filter(
    ([key, value]) => key === "script" || (Array.isArray(value) ? value.length : value),
  );
  // What JSON makes of text, numbers and lists is TOML too.
  return given.map(([key, value]) => ({ key, line: `${key} = ${JSON.stringify(value)}\n` }));
}

/**
 * Lays a problem in that file at the field that it came from.
 * @param {Problem} problem
 * @param {{ key: string }[]} lines
 */
export function blame(problem, lines) {
  const [, line, cause] = /^\.command\.toml:(\d+):\d+: (.*)/.exec(problem.message) ?? [];
  const field = lines[Number(line) - 1]?.key;
  if (!field) return { problem, field };
  const label = FIELDS.find(({ name }) => name === field)?.label;
  return {
    field,
    problem: new Problem({ ...problem, message: label ? `${label}: ${cause}` : cause }),
  };
}
