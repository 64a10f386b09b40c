// The package tickmesh-math: Go's fixed-point arithmetic in package game, bit for bit. Arguments are whole numbers of 32 bits.
import { cos, sin } from "./angle.js";
import type { Vec } from "./game.js";

const saturate = (n: number | bigint) => Math.min(Math.max(Number(n), -0x80000000), 0x7fffffff) | 0;
const times = (a: number, b: number) => BigInt(a) * BigInt(b);
const inner = (v: Vec, w: Vec) => times(v.x, w.x) + times(v.y, w.y) + times(v.z, w.z);
const each = (part: (axis: keyof Vec) => number): Vec => ({ x: part("x"), y: part("y"), z: part("z") });

/** Go's `game.MulDiv`: a*b/c, rounded toward zero. */
export function mulDiv(a: number, b: number, c: number): number {
  return saturate(times(a, b) / BigInt(c));
}

/** Go's `game.Sqrt`: the square root of a whole number below 2⁶⁴, rounded down. */
export function sqrt(n: number | bigint): number {
  let root = Math.floor(Math.sqrt(Number(n)));
  while (times(root, root) > n) root--;
  while (times(root + 1, root + 1) <= n) root++;
  return root;
}

/** Go's `game.Atan2`: the direction of (x, y), in 1/65536 of a circle. */
export function atan2(y: number, x: number): number {
  const [across, up] = [Math.abs(x), Math.abs(y)];
  if (!x && !y) return 0;
  const slope = (BigInt(Math.min(across, up)) << 30n) / BigInt(Math.max(across, up));
  const square = (slope * slope) >> 30n;
  const terms = [8012205n, 35991981n, 79589467n, 132299589n, 227369854n, 683549731n];
  const sum = terms.reduce((sum, term) => term - ((sum * square) >> 30n));
  let angle = (Number((sum * slope) >> 30n) + 0x8000) >> 16;
  if (up > across) angle = 0x4000 - angle;
  if (x < 0) angle = 0x8000 - angle;
  return (y < 0 ? -angle : angle) & 0xffff;
}

/** The methods of Go's `game.Vec`. Each returns a new value. */
export const vec = {
  add: (v: Vec, w: Vec): Vec => each((axis) => saturate(v[axis] + w[axis])),
  sub: (v: Vec, w: Vec): Vec => each((axis) => saturate(v[axis] - w[axis])),
  scale: (v: Vec, num: number, den: number): Vec => each((axis) => mulDiv(v[axis], num, den)),
  dot(v: Vec, w: Vec): bigint {
    const [sum, limit] = [inner(v, w), 1n << 63n];
    return sum >= limit ? limit - 1n : sum < -limit ? -limit : sum;
  },
  cross: (v: Vec, w: Vec): bigint => times(v.x, w.y) - times(v.y, w.x),
  len: (v: Vec): number => saturate(sqrt(inner(v, v))),
  dist: (v: Vec, w: Vec): number => vec.len(vec.sub(v, w)),
  withLen(v: Vec, length: number): Vec {
    const whole = inner(v, v) || 1n;
    return each((axis) => saturate(Math.sign(v[axis] * length) * sqrt(times(v[axis], length) ** 2n / whole)));
  },
  limit: (v: Vec, length: number): Vec =>
    length < 0 || inner(v, v) > times(length, length) ? vec.withLen(v, Math.max(length, 0)) : each((axis) => v[axis]),
  rotate({ x, y, z }: Vec, angle: number): Vec {
    const round = (n: number) => saturate(Math.sign(n) * Math.round(Math.abs(n) / 0x10000));
    return { x: round(x * cos(angle) - y * sin(angle)), y: round(x * sin(angle) + y * cos(angle)), z };
  },
  angle: (v: Vec): number => atan2(v.y, v.x),
  /** Go's `game.Angle.Vec`. */
  fromAngle: (angle: number, length: number): Vec => vec.rotate({ x: length, y: 0, z: 0 }, angle),
};
