// Submitting a command or a job file, with the files that it needs.

import { entitle, jobLink } from "../lib/address.js";
import { post, Problem } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { problemNote } from "../lib/parts.js";
import { showMessage } from "../shell.js";
import { Basket } from "./basket.js";
import { blame, COMMAND_FILE, commandFields, commandLines, markPrograms } from "./command.js";
import { catchDrops, dropZone } from "./drop-zone.js";
import { candidates, jobFileField, looksLikeJobFile, preview } from "./job-file.js";

/** @import { Brought } from "./basket.js" */

/** @param {Context} context */
export function submitPage({ root, signal }) {
  const basket = new Basket();
  const paths = () => [...basket.files.keys()];
  let isCommand = true;
  let jobFile = "";
  /** @type {{ busy?: string, problem?: Problem, submitted?: string, checked?: CheckedJobFile }} */
  let state = {};
  let isSubmitting = false;
  const isLeft = () => signal.aborted;
  let working = new AbortController();
  // A submission goes on when the user turns to another page, and asks before the tab is closed.
  signal.addEventListener("abort", () =>
    isSubmitting && !state.submitted ? draw() : working.abort(),
  );
  const ask = (/** @type {Event} */ event) => event.preventDefault();
  /** With it, submitting the same again after a lost answer makes no second job. */
  const visit = crypto.getRandomValues(new Uint32Array(4)).join("-");
  let edits = 0;

  /** @param {typeof state} next */
  function show(next) {
    state = next;
    draw();
  }

  /**
   * Uploads the files and goes on, in place of whatever was under way.
   * @param {(files: Entry[], signal: AbortSignal) => Promise<typeof state>} then
   */
  async function withUploads(then) {
    working.abort();
    const { signal } = (working = new AbortController());
    const report = (/** @type {string} */ busy) => signal.aborted || show({ busy });
    const outcome = await basket
      .upload(signal, (done, all) => report(`Sending file ${done + 1} of ${all}…`))
      .then((files) => then(files, signal))
      .catch((error) => ({ problem: Problem.from(error) }));
    if (signal.aborted) return;
    working.abort();
    show(outcome);
  }

  function changed() {
    edits++;
    working.abort();
    if (!basket.files.has(jobFile)) jobFile = candidates(paths())[0] ?? "";
    show({});
    if (isCommand || !jobFile) return;
    withUploads(async (files, signal) => ({
      checked: await post("/job-files/check", { path: jobFile, files }, signal),
    }));
  }

  /** @param {AsyncIterable<Brought> | Brought[]} brought */
  async function add(brought) {
    try {
      await basket.add(brought);
    } catch (error) {
      const unreadable = new Problem({
        code: "invalid",
        message: "the browser cannot read those files",
      });
      return show({ problem: error instanceof Problem ? error : unreadable });
    }
    if (!looksLikeJobFile(jobFile)) jobFile = "";
    if (!root.querySelector("textarea")?.value && paths().some(looksLikeJobFile)) isCommand = false;
    changed();
  }

  /** @param {string[]} gone */
  function remove(gone) {
    gone.forEach((path) => basket.files.delete(path));
    changed();
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isSubmitting) return;
    if (!isCommand && !jobFile)
      return show({ problem: new Problem({ code: "invalid", message: "add a job file first" }) });
    const form = /** @type {HTMLFormElement} */ (event.target);
    const typed = new FormData(form);
    isSubmitting = true;
    addEventListener("beforeunload", ask);
    show({ busy: "Submitting…" });
    await withUploads(async (files, signal) => {
      const lines = isCommand ? commandLines(typed, paths()) : [];
      if (isCommand) markPrograms(files, String(typed.get("script")));
      if (isCommand)
        files.push(
          await basket.entry(
            COMMAND_FILE,
            new File(
              lines.map((it) => it.line),
              COMMAND_FILE,
            ),
            signal,
          ),
        );
      const request = {
        path: isCommand ? COMMAND_FILE : jobFile,
        files,
        idempotency_key: `${visit}-${edits}`,
      };
      try {
        const { id } = await post("/job-files", request, signal);
        if (!isLeft()) location.hash = jobLink(id);
        return { submitted: id };
      } catch (error) {
        const { problem, field } = blame(Problem.from(error), lines);
        /** @type {HTMLElement | null} */ (form.elements.namedItem(field))?.focus();
        return { problem };
      }
    });
    isSubmitting = false;
    removeEventListener("beforeunload", ask);
  }

  /** @type {(label: string, value: boolean) => ReturnType<typeof h>} */
  const tab = (label, value) =>
    h(
      "button",
      {
        type: "button",
        "aria-pressed": String(isCommand === value),
        onclick: () => ((isCommand = value), changed()),
      },
      label,
    );

  function draw() {
    if (isLeft()) return showMessage(elsewhere(state));
    const invitation = isCommand
      ? "Drop input files or folders here. Each task finds them in its directory."
      : "Drop a job file here, in TOML, JSDL, JDL or XPDL, with the files and folders that it names.";
    render(
      root,
      h(
        "form.submit",
        { onsubmit, oninput: () => edits++ },
        h(
          "header.title",
          {},
          h("h1", {}, "Submit"),
          h("div.tabs", {}, tab("A command", true), tab("A job file", false)),
        ),
        h(
          "div.card",
          {},
          // It is only hidden, so that what was typed is still there on the way back.
          h("fieldset", { hidden: !isCommand, disabled: !isCommand }, commandFields()),
          dropZone(invitation, basket, add, remove),
          !isCommand && jobFileField(paths(), jobFile, (path) => ((jobFile = path), changed())),
          state.checked && preview(state.checked),
          state.problem && problemNote(state.problem),
          h(
            "footer",
            {},
            h("span.muted", { role: "status" }, state.busy),
            h("button.button.primary", {}, "Submit job"),
          ),
        ),
      ),
    );
  }

  catchDrops(signal, add);
  entitle("Submit");
  draw();
}

/**
 * How a submission stands, for a user who has left its page.
 * @param {{ busy?: string, problem?: Problem, submitted?: string }} state
 */
function elsewhere({ busy, problem, submitted }) {
  if (problem) return [h("b", {}, "Your job was not submitted: "), problem.message];
  if (!submitted) return busy;
  return ["Your job was submitted: ", h("a", { href: jobLink(submitted) }, submitted)];
}
