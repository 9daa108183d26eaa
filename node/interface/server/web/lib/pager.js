// Going back and forth in a list whose pages each say where the next begins.

import { address, remember } from "./address.js";
import { h } from "./dom.js";
import { button } from "./parts.js";

export class Pager {
  /** @type {string[]} Where each page but the first has begun, up to the one that is shown. */
  #trail;

  /**
   * @param {string} name Under which the address keeps the page.
   * @param {() => void} load
   */
  constructor(name, load) {
    this.name = name;
    this.load = load;
    this.#trail = address().query.get(name)?.split(" ").map(decodeURIComponent) ?? [];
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
    remember({ [this.name]: trail.map(encodeURIComponent).join(" ") });
    this.load();
  }

  /**
   * @param {string | null} next
   * @param {[string, string]} labels
   */
  view(next, [back, on] = ["Previous", "Next"]) {
    const trail = this.#trail;
    if (trail.length === 0 && next === null) return null;
    const turn = (/** @type {string[]} */ trail) => () => {
      this.#go(trail);
      const card = document.querySelector(`[data-pager=${this.name}]`)?.closest(".card");
      if (card && card.getBoundingClientRect().top < 0) card.scrollIntoView();
    };
    return h(
      "footer.pager",
      { "data-pager": this.name },
      h("span.muted", {}, `Page ${trail.length + 1}`),
      button(back, trail.length > 0 && turn(trail.slice(0, -1))),
      button(on, next !== null && turn([...trail, next])),
    );
  }
}
