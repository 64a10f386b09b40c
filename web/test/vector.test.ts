import assert from "node:assert/strict";
import { test } from "node:test";
import { cos, sin, type Vec } from "../src/index.js";
import { atan2, mulDiv, sqrt, vec } from "../src/vector.js";
import { vectors } from "./util.js";

test("fixed-point arithmetic gives Go's results", () => {
  const plain = (r: Vec | number | bigint) =>
    typeof r === "object" ? [r.x, r.y, r.z] : typeof r === "bigint" ? `${r}` : r;
  for (const [given, want] of vectors("math")) {
    const [v, w] = given.slice(0, 2).map(([x, y, z]: number[]) => ({ x, y, z }));
    const [n, d, a, big] = given.slice(2);
    const got = [
      ...[vec.add(v, w), vec.sub(v, w), vec.scale(v, n, d), vec.dot(v, w), vec.cross(v, w), vec.len(v), vec.dist(v, w)],
      ...[vec.withLen(v, n), vec.limit(v, n), vec.rotate(v, a), vec.fromAngle(a, n), vec.angle(v)],
      ...[mulDiv(w.x, n, d), sqrt(BigInt(big))],
    ];
    assert.deepEqual(got.map(plain), want, JSON.stringify(given));
  }
  assert.equal(sqrt(2n ** 64n - 1n), 2 ** 32 - 1);
});

test("atan2 gives back every angle", () => {
  for (let a = 0; a < 0x10000; a++) assert.equal(atan2(sin(a), cos(a)), a);
});
