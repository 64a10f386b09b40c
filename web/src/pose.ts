import { addExtras } from "./extras.js";
import { type Drawn, type Entity, NOBODY, type Vec } from "./game.js";
import { clamp } from "./time.js";

export const ORIGIN: Vec = { x: 0, y: 0, z: 0 };
export const RADIANS = (2 * Math.PI) / 0x10000;

/** Returns v + w*k. */
export const plus = (v: Vec, w: Vec, k: number): Vec => ({ x: v.x + w.x * k, y: v.y + w.y * k, z: v.z + w.z * k });
export const distance = (v: Vec, w: Vec) => Math.hypot(v.x - w.x, v.y - w.y, v.z - w.z);
export const wrap = (a: number) => (Math.abs(a) <= Math.PI ? a : a - 2 * Math.PI * Math.round(a / (2 * Math.PI)));
/** Whether b is where a has moved to, and not a jump or another thing. */
export const same = (a: Entity, b: Entity) => a.id === b.id && a.teleports === b.teleports && a.kind === b.kind;
export const avatarOf = (e: Entity, seat: number) => e.avatar && e.owner === seat && seat !== NOBODY;

const turn = (a: Entity, b: Entity) => ((b.angle - a.angle) << 16) >> 16;
/** The shorter of two steps in one direction, and otherwise zero. So a single step is not overshot. */
const steady = (a: number, b: number) => clamp(0, Math.min(a, b), Math.max(a, b));

export function copy(e: Entity): Entity {
  return addExtras({ ...e, pos: { ...e.pos }, vel: { ...e.vel }, acc: { ...e.acc }, fields: [...e.fields] }, e);
}

/**
 * Where `a` is some ticks later or earlier: on its way to `next`, which is `span` ticks from it, or by
 * dead reckoning, for at most `horizon` ticks, if that is missing or has jumped.
 */
export function place(a: Entity, ticks = 0, horizon = 0, next?: Entity, span = 1): Drawn {
  let pos = a.pos;
  let angle = a.angle;
  if (next && same(a, next)) {
    pos = plus(pos, plus(next.pos, pos, -1), ticks / span);
    angle += (turn(a, next) * ticks) / span;
  } else {
    const t = Math.min(ticks, horizon);
    pos = plus(plus(pos, a.vel, t), a.acc, (t * (t + 1)) / 2);
  }
  return { x: pos.x, y: pos.y, z: pos.z, angle: wrap(angle * RADIANS), state: a };
}

/** Extrapolates what dead reckoning cannot, from the two tables before: the angle, and a position without a velocity. */
export function carryOn(drawn: Drawn, ticks: number, p?: Entity, q?: Entity): Drawn {
  const a = drawn.state;
  if (!p || !q) return drawn;
  drawn.angle = wrap(drawn.angle + steady(turn(p, a), turn(q, p)) * RADIANS * ticks);
  if (!distance(a.vel, ORIGIN)) {
    for (const v of ["x", "y", "z"] as const) drawn[v] += steady(a.pos[v] - p.pos[v], p.pos[v] - q.pos[v]) * ticks;
  }
  return drawn;
}
