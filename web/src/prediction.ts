import type { Controls, Drawn, Entity } from "./game.js";
import { cut } from "./lists.js";
import { RELEASED } from "./packing.js";
import { copy, place, plus, same } from "./pose.js";
import { SECOND } from "./time.js";

/** How far past the newest table the avatar is taken. It then stands still. */
const MAX_PREDICTION = SECOND;
const MAX_SAMPLES = 64;

/** The avatar at a tick. The entity is replaced, never changed. */
export interface Sample {
  tick: number;
  entity: Entity;
}

/** The avatar's way through the latest ticks. */
export class Prediction {
  track: Sample[] = [];
  /** The tick of the newest table. */
  #known = 0;
  #controls: { from: number; controls: Controls }[] = [];

  constructor(
    readonly tick: number,
    /** Without it, the ticks beyond the newest table come from `put`. */
    readonly move?: (avatar: Entity, controls: Controls) => void,
  ) {}

  /** Sets the controls from a tick on, in place of any for that tick or later. */
  control(from: number, controls: Controls): void {
    cut(this.#controls, (c) => c.from >= from);
    this.#controls.push({ from, controls });
    cut(this.track, (s) => s.tick >= Math.max(from, this.#known + 1));
  }

  put(tick: number, entity: Entity | undefined): void {
    cut(this.track, (s) => s.tick >= tick);
    if (entity) this.track.push({ tick, entity });
  }

  /** Starts again from the avatar of the newest table. */
  reconcile(tick: number, entity: Entity | undefined): void {
    // The ticks before move by the same error, so that all of it is faded and none interpolated.
    const was = this.before(tick);
    if (entity && was?.tick === tick && same(was.entity, entity)) {
      const error = plus(entity.pos, was.entity.pos, -1);
      const turn = entity.angle - was.entity.angle;
      this.track = this.track.map(({ tick, entity: e }) => ({
        tick,
        entity: same(e, entity) ? { ...e, pos: plus(e.pos, error, 1), angle: (e.angle + turn) & 0xffff } : e,
      }));
    }
    this.#known = tick;
    cut(this.track, (s) => !entity || s.tick >= tick);
    if (this.track.length >= MAX_SAMPLES) this.track = this.track.slice(-MAX_SAMPLES / 2);
    if (entity) this.track.push({ tick, entity });
    while (this.#controls[1]?.from <= tick) this.#controls.shift();
  }

  /** The last sample at or before a moment, which is in ticks. */
  before(at: number): Sample | undefined {
    return this.track.findLast((s) => s.tick <= at);
  }

  draw(at: number): Drawn | undefined {
    const { track } = this;
    if (track.length === 0) return undefined;
    const limit = this.#known + Math.max(Math.floor(MAX_PREDICTION / this.tick), 2);
    for (let last = track[track.length - 1]; this.move && last.tick <= at && last.tick < limit; track.push(last)) {
      last = { tick: last.tick + 1, entity: copy(last.entity) };
      this.move(last.entity, this.#controls.findLast((c) => c.from <= last.tick)?.controls ?? RELEASED);
    }
    const a = this.before(at) ?? track[0];
    const b = track[track.indexOf(a) + 1];
    return b ? place(a.entity, Math.max(at - a.tick, 0), 0, b.entity, b.tick - a.tick) : place(a.entity);
  }
}
