// A job's output files, to be saved one by one or all together.

import { download, get, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { size } from "../lib/format.js";
import { Pager } from "../lib/pager.js";
import { button, card, empty, loaded, table } from "../lib/parts.js";

/** @typedef {{ files: OutputFile[], next: string | null }} FilePage */

const PAGE = 12;

/** @param {import("./page.js").Scope} scope */
export function filesPart({ route, follow, act }) {
  const pager = new Pager("files", () => live.reload());
  /** @type {import("../lib/live.js").Live<FilePage>} */
  const live = follow(async (signal) => {
    /** @type {(from: string | null | undefined, limit: number) => Promise<FilePage>} */
    async function some(from, limit) {
      // Past many tasks without files, an answer may have none and yet lead on.
      const page = await get(`${route}/files`, signal, { from, limit });
      return page.files.length === 0 && page.next ? some(page.next, limit) : page;
    }
    const { files, next } = await some(pager.cursor, PAGE);
    return { files, next: next && (await some(next, 1)).files.length > 0 ? next : null };
  });

  /** @param {OutputFile} file */
  function row({ task, step, path, directory, size_bytes }) {
    const file = withQuery(`${route}/file`, { task, step, path });
    const onclick = () => act(() => download(file, path.slice(path.lastIndexOf("/") + 1)));
    return {
      key: file,
      cells: [
        h(
          "button.link.subject",
          { onclick },
          directory && h("span.muted", {}, `${directory}/`),
          path,
        ),
        step ? `step ${step}` : `task ${task}`,
        size(size_bytes),
      ],
    };
  }

  return (/** @type {Job} */ job) => {
    const saveAll = () => act(() => download(`${route}/outputs?complete=true`, `${job.id}.tar`));
    const hasFiles = Boolean(live.value?.files.length);
    const none = empty(
      job.ended ? "It left no files" : "No files yet",
      "The files that a job names as its outputs come home as each task ends.",
    );
    return card(
      "Files",
      (hasFiles || job.ended) && button("Save all as .tar", saveAll, "small"),
      loaded(live, ({ files, next }) => [
        hasFiles
          ? table("Files", ["File|grow", "From|wide muted", "Size|number"], files.map(row))
          : none,
        pager.view(next),
      ]),
    );
  };
}
