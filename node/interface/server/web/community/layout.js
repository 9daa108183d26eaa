// Where the sites go: this node in the middle, and the others on rings by their distance from it
// in the overlay. On a ring they are evenly spaced, each as near to its neighbours as that allows.

/** @import { Community } from "./model.js" */

/**
 * @typedef {{ angle: number, radius: number }} Spot With a radius from 0 to 1.
 * @typedef {{ spots: Map<string, Spot>, radii: number[] }} Layout
 */

const TURN = 2 * Math.PI;
/** Where this node's label lies. */
const OWN_LABEL = TURN / 4;
const PASSES = 12;

/**
 * The most rings for so many sites. Those further away, or linked to none, share the last.
 * @param {number} sites
 */
const mostRings = (sites) => (sites <= 20 ? 2 : sites <= 40 ? 3 : 4);

/**
 * @param {Community} community
 * @param {Layout} [before] Sites keep their bearings from it where they can.
 * @returns {Layout}
 */
export function layOut(community, before) {
  const rings = ringsOf(community);
  /** @type {Map<string, number>} */
  const angles = new Map();
  for (const [depth, ring] of rings.entries()) {
    const fresh = (/** @type {number} */ at) => ((at + depth / 2) / ring.length - 0.25) * TURN;
    ring.forEach((id, at) => angles.set(id, before?.spots.get(id)?.angle ?? fresh(at)));
  }
  // With one ring all are linked to nearly all, and there is nothing to sort out.
  const pulling = (/** @type {string} */ id) =>
    rings.length > 1 ? (community.members.get(id)?.linked ?? []) : [];
  for (let pass = 0; pass < PASSES; pass++) {
    for (const ring of rings) {
      const pulls = ring.map((id) => ({
        id,
        angle: meanAngle([id, ...pulling(id)].flatMap((it) => angles.get(it) ?? [])),
      }));
      spread(pulls).forEach(({ id, angle }) => angles.set(id, angle));
    }
  }

  const radii = radiiOf(rings);
  const spots = new Map([[community.here.id, { angle: 0, radius: 0 }]]);
  for (const [depth, ring] of rings.entries()) {
    const own = ring.map((id) => angles.get(id) ?? 0);
    const inner = rings[depth - 1]?.map((id) => spots.get(id)?.angle ?? 0) ?? [OWN_LABEL];
    const turn = stagger(own, inner);
    ring.forEach((id, at) => spots.set(id, { angle: own[at] + turn, radius: radii[depth] }));
  }
  return { spots, radii };
}

/**
 * The other sites' ids, by the hops that lead to them.
 * @param {Community} community
 */
function ringsOf({ here, members }) {
  const left = new Set([...members.keys()].filter((id) => id !== here.id));
  const rings = [];
  let ring = [here.id];
  while (left.size > 0) {
    const beyond = ring.flatMap((id) => members.get(id)?.linked ?? []);
    ring = rings.length + 1 < mostRings(members.size) ? beyond.filter((id) => left.delete(id)) : [];
    if (ring.length === 0) return [...rings, [...left]];
    rings.push(ring);
  }
  return rings;
}

/**
 * Each ring gets some room for being there, and more for being crowded.
 * @param {string[][]} rings
 */
function radiiOf(rings) {
  let reach = 0;
  const reaches = rings.map((ring) => (reach = Math.max(reach + 1, ring.length / 11)));
  return reaches.map((it) => (it + 0.2) / (reach + 0.2));
}

/** @param {number[]} angles */
function meanAngle(angles) {
  const sum = (/** @type {(angle: number) => number} */ part) =>
    angles.reduce((all, it) => all + part(it), 0);
  return Math.atan2(sum(Math.sin), sum(Math.cos));
}

/**
 * Even spacing, in the order of the wanted angles and turned to be closest to them.
 * @param {{ id: string, angle: number }[]} wanted
 */
function spread(wanted) {
  const sorted = wanted.toSorted((a, b) => a.angle - b.angle);
  const step = TURN / sorted.length;
  const turn = meanAngle(sorted.map(({ angle }, at) => angle - at * step));
  return sorted.map(({ id }, at) => ({ id, angle: turn + at * step }));
}

/**
 * The slight turn of a ring that keeps its sites furthest from hiding behind those inside it.
 * Near the top and the bottom that matters most, as the picture is wider than high.
 * @param {number[]} angles
 * @param {number[]} inner
 */
function stagger(angles, inner) {
  const turns = [0, 1, -1, 2, -2, 3, -3, 4].map((eighths) => (eighths * TURN) / 8 / angles.length);
  /** @type {(a: number, b: number) => number} */
  const crowding = (a, b) => (0.2 + Math.sin(a) ** 2) * Math.exp(24 * (Math.cos(a - b) - 1));
  const costs = turns.map((turn) =>
    angles.flatMap((a) => inner.map((b) => crowding(a + turn, b))).reduce((sum, it) => sum + it, 0),
  );
  return turns[costs.indexOf(Math.min(...costs))];
}
