// The picture's layout by itself, for communities too large to start here.

import assert from "node:assert/strict";
import { test } from "node:test";

import { layOut } from "../../node/interface/server/web/community/layout.js";
import { community } from "../../node/interface/server/web/community/model.js";

/** Sites in a circle, each linked to those so many places on. */
function circle(size, strides) {
  const sites = Array.from({ length: size }, (_, at) => ({
    id: `${at}`,
    state: "up",
    cores: 1,
    free_cores: 1,
  }));
  const links = sites.flatMap((_, at) =>
    strides.map((stride) => [`${at}`, `${(at + stride) % size}`]),
  );
  return community("0", sites, { links, traffic: [] });
}

for (const [size, strides] of [
  [1, []],
  [4, [1]],
  [64, [1, 5, 19]],
  [64, [1]],
  [64, []],
  [129, [1, 11]],
]) {
  test(`${size} sites with ${2 * strides.length} links each get room of their own`, () => {
    const spots = [...layOut(circle(size, strides)).spots.values()];
    const points = spots.map(({ angle, radius }) => [
      radius * Math.cos(angle),
      radius * Math.sin(angle),
    ]);
    assert.equal(points.length, size);
    for (const [at, [x, y]] of points.entries()) {
      assert.ok(Math.hypot(x, y) <= 1.001);
      assert.ok(
        points.slice(0, at).every(([u, v]) => Math.hypot(x - u, y - v) > Math.min(0.5, 5 / size)),
      );
    }
  });
}

test("the rings go by the hops from this node", () => {
  const { spots, radii } = layOut(circle(30, [1]));
  const rings = [1, 2, 3, 15, 28, 29].map((id) => radii.indexOf(spots.get(`${id}`).radius));
  assert.deepEqual(rings, [0, 1, 2, 2, 1, 0]);
});
