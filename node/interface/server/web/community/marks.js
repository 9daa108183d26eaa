// What the picture is drawn of: sites, and work under way.

import { h } from "../lib/dom.js";
import { condition, fitness, load } from "./model.js";

/** @import { Member, Work } from "./model.js" */

/** Up to so many cores, a site's ring has a segment for each. */
const MAX_SEGMENTS = 24;
/** One route shows at most so many tasks. */
const MAX_SPARKS = 8;
const MAX_LABEL = 18;

/**
 * @param {Member} site
 * @param {number} unit The radius of a small site.
 */
export const radiusOf = ({ cores, isHere }, unit) =>
  Math.max(isHere ? 14 : 0, unit * Math.min(1.55, 0.88 + 0.12 * Math.log2(cores + 1)));

/**
 * A ring of cores, of which the busy ones are lit, round a disc that fills with fitness.
 * @param {Member} site
 * @param {number} radius
 */
export function siteMark(site, radius) {
  const width = Math.max(2, radius * 0.2);
  const inner = radius - width * 1.45;
  const isLettered = radius >= 17;
  const isTried = site.attempts > 0 && site.state === "up";
  return [
    h("circle.halo", { r: radius + width * 1.5 }),
    h("circle.plate", { r: radius + width / 2 + 1 }),
    site.cores > 0 ? cores(site, radius, width) : h("circle.rim", { r: radius }),
    h("circle.well", { r: inner, class: !isTried && site.cores > 0 && "untried" }),
    isTried &&
      h("path.fitness", { d: level(inner, site.fitness), class: site.failing && "failing" }),
    isTried &&
      isLettered &&
      h("text.score", { "font-size": inner * 0.8 }, Math.round(site.fitness * 100)),
    site.isHere && !isTried && h("circle.heart", { r: inner * 0.42 }),
  ];
}

/**
 * @param {Member} site
 * @param {number} r
 * @param {number} width
 */
function cores({ cores, busy }, r, width) {
  const gap = cores === 1 ? 0 : Math.max(1.5, width * 0.5) / (2 * Math.PI * r);
  /** @type {(from: number, to: number, isBusy: boolean) => ReturnType<typeof h>} */
  const arc = (from, to, isBusy) =>
    h("circle.core", {
      r,
      class: isBusy && "busy",
      pathLength: 1,
      "stroke-width": width,
      "stroke-dasharray": `${Math.max(0, to - from)} 1`,
      "stroke-dashoffset": -from,
    });
  if (cores > MAX_SEGMENTS) return [arc(0, 1, false), arc(0, busy / cores, true)];
  return Array.from({ length: cores }, (_, at) =>
    arc(at / cores + gap / 2, (at + 1) / cores - gap / 2, at < busy),
  );
}

/**
 * A disc, filled from the bottom to a share of its height.
 * @param {number} r
 * @param {number} share
 */
function level(r, share) {
  const y = r * (1 - 2 * Math.min(0.9999, share));
  const x = Math.sqrt(r * r - y * y);
  return `M${x} ${y}A${r} ${r} 0 0 1 0 ${r}A${r} ${r} 0 0 1 ${-x} ${y}Z`;
}

/**
 * @param {Member} site
 * @param {number} radius
 * @param {boolean} isRoomy
 * @param {boolean} isAbove
 */
export function labelMark(site, radius, isRoomy, isAbove) {
  const name = site.name.length > MAX_LABEL ? `${site.name.slice(0, MAX_LABEL - 1)}…` : site.name;
  const [state, words] = condition(site);
  const y = isAbove
    ? -radius * 1.1 - (isRoomy ? 24 : 6)
    : radius * 1.1 + (isRoomy ? 19 : 13) + (site.isHere ? radius * 0.2 : 0);
  const note =
    state !== "succeeded"
      ? words
      : site.isHere
        ? "this node"
        : site.cores
          ? `${site.busy}/${site.cores} cores`
          : "no cores";
  return [h("text.name", { y }, name), isRoomy && h("text.note", { y: y + 15 }, note)];
}

/** @param {Member} site */
export const describe = (site) =>
  `${site.name}${site.isHere ? ", this node" : ""}: ${condition(site)[1]}, ${load(site)}, fitness ${fitness(site)}`;

/**
 * The tasks that one site holds for one home: a trail, and on it a spark for each that runs.
 * @param {string} key
 * @param {"sent" | "hosted"} way
 * @param {() => string} path
 * @param {Work} work
 */
export function workMark(key, way, path, { running, waiting }) {
  if (running + waiting === 0) return null;
  const d = path();
  const seed = parseInt(key.slice(0, 4), 36) % 97;
  const spark = (/** @type {number} */ at) =>
    h(
      "g.spark",
      // Steps of the golden ratio keep any number of them apart, and each in its place.
      { style: { "--phase": (0.2 + 0.6 * ((seed / 97 + at * 0.618) % 1)).toFixed(3) } },
      ["wake", "tail", "glow", "head"].map((part) => h("path", { class: part, d, pathLength: 1 })),
    );
  return h(
    "g.work",
    { key: `${way} ${key}`, class: way },
    h("path.trail", {
      d,
      class: running === 0 && "waiting",
      "stroke-width": 1 + Math.log2(1 + running) / 2,
    }),
    Array.from({ length: Math.min(running, MAX_SPARKS) }, (_, at) => spark(at)),
  );
}
