// The ways between sites. Each bows so as to miss the other sites, to which it would seem to lead.

/**
 * @typedef {{ x: number, y: number }} Point From the middle of the picture.
 * @typedef {Point & { radius: number }} Obstacle
 */

/** What may be added to the bend that a way would like to have. */
const DETOURS = [0, 0.07, -0.07, 0.14, -0.14, 0.22, -0.22, 0.32, -0.32, 0.44];
const SAMPLES = Array.from({ length: 19 }, (_, at) => (at + 1) / 20);

/**
 * @param {Point} a
 * @param {Point} b
 * @param {number} bend To the left, as a share of the distance.
 */
const control = (a, b, bend) => ({
  x: (a.x + b.x) / 2 + (b.y - a.y) * bend,
  y: (a.y + b.y) / 2 - (b.x - a.x) * bend,
});

/**
 * @param {Point} a
 * @param {Point} b
 * @param {number} bend
 */
export function curve(a, b, bend) {
  const [from, via, to] = [a, control(a, b, bend), b].map(
    ({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`,
  );
  return `M${from}Q${via} ${to}`;
}

/**
 * The bend that a link would like: none from this node, and otherwise a little away from it.
 * @param {Point} a
 * @param {Point} b
 */
export const outward = (a, b) => 0.1 * Math.sign(Math.round(a.x * b.y - a.y * b.x));

/**
 * The bend nearest to the liked one that keeps clear of the obstacles, as far as any does.
 * @param {Point} a
 * @param {Point} b
 * @param {number} liked
 * @param {Obstacle[]} obstacles
 */
export function clearBend(a, b, liked, obstacles) {
  const cost = (/** @type {number} */ bend) => {
    const via = control(a, b, bend);
    let overlap = 0;
    for (const t of SAMPLES) {
      const x = (1 - t) ** 2 * a.x + 2 * t * (1 - t) * via.x + t ** 2 * b.x;
      const y = (1 - t) ** 2 * a.y + 2 * t * (1 - t) * via.y + t ** 2 * b.y;
      for (const it of obstacles)
        overlap += Math.max(0, 1 - ((x - it.x) ** 2 + (y - it.y) ** 2) / it.radius ** 2);
    }
    return overlap + Math.abs(bend - liked);
  };
  const options = DETOURS.map((detour) => liked + (liked < 0 ? -detour : detour));
  const costs = options.map(cost);
  return options[costs.indexOf(Math.min(...costs))];
}
