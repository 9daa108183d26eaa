// Where files are dropped or chosen, and the list of those that have been.

import { h } from "../lib/dom.js";
import { counted, size } from "../lib/format.js";
import { unpack } from "./basket.js";

/** @import { Basket, Brought } from "./basket.js" */

/**
 * Takes what is dropped anywhere in the window, where a miss would make the browser leave the page.
 * @param {AbortSignal} signal
 * @param {(brought: AsyncIterable<Brought> | Brought[]) => void} add
 */
export function catchDrops(signal, add) {
  /** @type {(name: "dragover" | "dragleave" | "drop", then?: (data: DataTransfer) => void) => void} */
  const on = (name, then) =>
    addEventListener(
      name,
      (event) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        document.body.classList.toggle("dragging", name === "dragover");
        then?.(event.dataTransfer);
      },
      { signal },
    );
  on("dragover");
  on("dragleave");
  on("drop", ({ items, files }) => {
    const entries = [...items].flatMap((item) => item.webkitGetAsEntry() ?? []);
    add(entries.length > 0 ? unpack(entries) : named(files));
  });
}

/**
 * @param {FileList | null} files
 * @returns {Brought[]}
 */
const named = (files) =>
  [...(files ?? [])].map((file) => [file.webkitRelativePath || file.name, file]);

/**
 * @param {string} invitation
 * @param {Basket} basket
 * @param {(brought: Brought[]) => void} add
 * @param {(paths: string[]) => void} remove
 */
export function dropZone(invitation, { files }, add, remove) {
  /** @param {Event} event */
  function onchange(event) {
    const input = /** @type {HTMLInputElement} */ (event.target);
    add(named(input.files));
    // So that the same file, once mended, can be chosen again.
    input.value = "";
  }

  /** @type {(label: string, props: object) => ReturnType<typeof h>} */
  const chooser = (label, props) =>
    h("label.button.small", {}, label, h("input.unseen", { type: "file", onchange, ...props }));
  const item = (/** @type {Brought} */ [path, file]) =>
    h(
      "li",
      { key: path },
      h("span.subject", {}, path),
      h("span.muted", {}, size(file.size)),
      h(
        "button.link",
        { type: "button", "aria-label": `Remove ${path}`, onclick: () => remove([path]) },
        "Remove",
      ),
    );
  const total = [...files.values()].reduce((sum, file) => sum + file.size, 0);
  return h(
    "div.basket",
    { key: "basket" },
    h(
      "div.drop-zone",
      {},
      h("p", {}, invitation),
      h(
        "div.tools",
        {},
        chooser("Choose files", { multiple: true }),
        chooser("Choose a folder", { webkitdirectory: true }),
      ),
    ),
    files.size > 0 &&
      h(
        "ul",
        { "aria-label": "Files to send", tabindex: 0 },
        [...files].map(item),
        files.size > 1 &&
          h(
            "li.muted",
            { key: "" },
            h("span.subject", {}, `${counted(files.size, "file")} in all`),
            h("span", {}, size(total)),
            h("button.link", { type: "button", onclick: () => remove([...files.keys()]) }, "Clear"),
          ),
      ),
  );
}
