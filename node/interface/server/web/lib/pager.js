// Going back and forth in a list whose pages each say where the next begins.

import { h } from "./dom.js";
import { button } from "./parts.js";

export class Pager {
  /** @type {string[]} Where each page but the first has begun, up to the one that is shown. */
  #trail = [];

  /** @param {() => void} load */
  constructor(load) {
    this.load = load;
  }

  get cursor() {
    return this.#trail.at(-1);
  }

  restart() {
    this.#go([]);
  }

  /** @param {string[]} trail */
  #go(trail) {
    this.#trail = trail;
    this.load();
  }

  /**
   * @param {string | null} next
   * @param {[string, string]} labels
   */
  view(next, [back, on] = ["Previous", "Next"]) {
    const trail = this.#trail;
    if (trail.length === 0 && next === null) return null;
    return h(
      "footer.pager",
      {},
      h("span.muted", {}, `Page ${trail.length + 1}`),
      button(back, trail.length > 0 && (() => this.#go(trail.slice(0, -1)))),
      button(on, next !== null && (() => this.#go([...trail, next]))),
    );
  }
}
