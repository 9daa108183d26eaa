// The community as the picture, the panel and the table all tell it.

import { byName, counted, percent } from "../lib/format.js";

/**
 * @typedef {{ waiting: number, running: number }} Work
 * @typedef {object} Place
 * @property {boolean} isHere
 * @property {number} busy Its cores that are in use or promised.
 * @property {string[]} linked The ids of its neighbours.
 * @property {Work} sent This node's tasks there.
 * @property {Work} hosted Its tasks here.
 * @typedef {Site & Place} Member
 * @typedef {{ here: Member, members: Map<string, Member>, links: [string, string][] }} Community
 */

/**
 * @param {string} me
 * @param {Site[]} sites
 * @param {Overlay} overlay
 * @returns {Community}
 */
export function community(me, sites, overlay) {
  const none = { waiting: 0, running: 0 };
  /** @type {Map<string, Member>} */
  const members = new Map();
  for (const site of sites.toSorted((a, b) => byName(a.name, b.name))) {
    const busy = site.state === "up" ? Math.max(0, site.cores - site.free_cores) : 0;
    members.set(site.id, {
      ...site,
      isHere: site.id === me,
      busy,
      linked: [],
      sent: none,
      hosted: none,
    });
  }
  const links = overlay.links.filter((ends) => ends.every((id) => members.get(id)?.state === "up"));
  for (const [one, other] of links) {
    members.get(one)?.linked.push(other);
    members.get(other)?.linked.push(one);
  }
  for (const { home, site, ...work } of overlay.traffic) {
    const member = members.get(home === me ? site : home);
    if (member) member[home === me ? "sent" : "hosted"] = work;
  }
  return { here: /** @type {Member} */ (members.get(me)), members, links };
}

/**
 * How a site stands, as a state to colour it by and in words.
 * @param {Member} site
 * @returns {[string, string]}
 */
export function condition({ state, closed, trouble, failing }) {
  if (state !== "up") return ["cancelled", state];
  if (closed) return ["waiting", closed.replace("_", " ")];
  if (trouble) return ["failed", "no batch system"];
  return failing ? ["failed", "failing"] : ["succeeded", "up"];
}

/** @param {Member} site */
export const load = ({ state, cores, busy }) =>
  cores === 0
    ? "no cores"
    : state === "up"
      ? `${busy} of ${counted(cores, "core")} busy`
      : counted(cores, "core");

/** @param {Member} site */
export const fitness = (site) => (site.attempts > 0 ? percent(site.fitness) : "untried");

/** @param {Work} work */
export const inWords = ({ running, waiting }) =>
  [running && `${running} running`, waiting && `${waiting} waiting`].filter(Boolean).join(", ");
