import type { Spec } from "./gen/tickmesh/v1/match_pb.js";
import { fromMicros, SECOND, US } from "./time.js";

export const VERSION = 1;
export const MAX_PAYLOAD = 1200;
export const MAX_COMMAND = 1000;
export const MAX_CONTROLS = 64;
export const MAX_PENDING = 1024;
export const MAX_REPORTS = 48;
/** How many ticks' arrival one ping reports. */
export const MAX_LATE = 64;
/** More ticks than any frame advances by or leaves unsealed, and than any playout delay. */
export const MAX_LEAP = 1 << 12;

/** The values of Status.phase. The generated enum would bring the protobuf runtime with it. */
export const WAITING = 1;
export const RUNNING = 2;
export const ENDED = 4;

/** What a client needs of a match's scheme. */
export class Config {
  readonly tick: number;
  readonly turns: boolean;
  /** Whether the player's view runs ahead of the zone. */
  readonly predicts: boolean;
  /** How many ticks a client may predict beyond the shown one, besides the playout delay. */
  readonly horizon: number;
  readonly timeout: number;
  readonly maxRewind: number;

  constructor(readonly spec: Spec) {
    this.tick = fromMicros(spec.tick);
    this.turns = spec.turns;
    this.predicts = spec.mode !== "lockstep";
    this.horizon = this.ticks(fromMicros(spec.window));
    this.timeout = fromMicros(spec.timeout);
    this.maxRewind = Math.floor(fromMicros(spec.maxRewind) / this.tick);
    const known = ["bucket", "timewarp", "trailing", "lockstep"].includes(spec.mode);
    if (!known || this.tick < 7812 * US || this.tick > SECOND || this.horizon > MAX_LEAP) {
      throw new Error("the match's settings are not ones that this client knows");
    }
  }

  /** Rounds a duration up to whole ticks. */
  ticks(d: number): number {
    return Math.ceil(d / this.tick);
  }

  /** The tick whose period holds a match time. */
  tickAt(t: number): number {
    return Math.floor(Math.max(t, 0) / this.tick) + 1;
  }
}
