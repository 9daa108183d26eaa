// Beside the picture: the community in figures and how to read the picture, or one site's details.

import { h } from "../lib/dom.js";
import { byName, counted, number, percent, size } from "../lib/format.js";
import { badge, button } from "../lib/parts.js";
import { condition, fitness, inWords, load } from "./model.js";

/** @import { Community, Member } from "./model.js" */
/** @import { Content } from "../lib/dom.js" */

const LEGEND = [
  ["cores", "Cores", "lit when busy"],
  ["fitness", "Fitness", "learned from how a site has run this node’s tasks"],
  ["link", "Link", "of the overlay that the ants keep"],
  ["sent", "Task", "of this node, running there"],
  ["hosted", "Task", "of that site, running here"],
];

/** @param {Community} community */
export function summary({ members }) {
  const up = [...members.values()].filter((site) => site.state === "up");
  const sum = (/** @type {(site: Member) => number} */ part) =>
    up.reduce((all, site) => all + part(site), 0);
  /** @type {(label: string, value: number, whole?: number, classes?: string) => Content} */
  const figure = (label, value, whole, classes) =>
    h(
      "div",
      { class: classes },
      h("dt", {}, label),
      h("dd", {}, number(value), whole !== undefined && h("small", {}, ` / ${number(whole)}`)),
    );
  return [
    h(
      "dl.figures",
      {},
      figure("Sites up", up.length, members.size),
      figure(
        "Cores busy",
        sum((site) => site.busy),
        sum((site) => site.cores),
      ),
      figure(
        "Tasks sent out",
        sum((site) => (site.isHere ? 0 : site.sent.running)),
        undefined,
        "sent",
      ),
      figure(
        "Tasks taken in",
        sum((site) => site.hosted.running),
        undefined,
        "hosted",
      ),
    ),
    h(
      "ul.legend",
      { "aria-label": "Legend" },
      LEGEND.map(([mark, term, rest]) =>
        h("li", {}, h("i", { class: mark }), h("span", {}, h("b", {}, term), ` ${rest}`)),
      ),
    ),
  ];
}

/**
 * @param {Community} community
 * @param {Member} site
 * @param {() => void} close
 */
export function details(community, site, close) {
  const learned = `${percent(site.success_rate)} success, ${percent(site.speed)} speed, in ${counted(site.attempts, "attempt")}`;
  const facts = {
    Group: site.group?.name,
    Load: load(site),
    Memory: site.memory_bytes > 0 && size(site.memory_bytes),
    GPUs: site.gpus > 0 && number(site.gpus),
    Fitness: [fitness(site), site.attempts > 0 && h("small", {}, learned)],
    "Our tasks": inWords(site.sent),
    "Its tasks here": inWords(site.hosted),
    "Linked to": neighbours(community, site),
    Labels: Object.entries(site.labels).map(([key, value]) => h("code", {}, `${key}=${value}`)),
    Trouble: site.trouble,
  };
  return h(
    "section.details",
    { "aria-label": "Site" },
    h(
      "header",
      {},
      h("h2", {}, site.name),
      badge(...condition(site)),
      button("Close", close, "small"),
    ),
    h(
      "dl",
      {},
      Object.entries(facts).map(([term, fact]) => fact && [h("dt", {}, term), h("dd", {}, fact)]),
    ),
  );
}

/**
 * @param {Community} community
 * @param {Member} site
 */
export const neighbours = ({ members }, { linked }) =>
  linked
    .map((id) => members.get(id)?.name ?? "")
    .sort(byName)
    .join(", ");
