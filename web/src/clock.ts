import type { Estimator } from "./estimator.js";
import { clamp, MS, US } from "./time.js";

const MAX_STEER = 0.05;
const MAX_SLEWED = 500 * MS;

/** A clock that follows a moving target and never runs backwards. */
export class Slew {
  #local: number | undefined;
  #now = 0;
  #waiting = false;

  at(local: number, target: number): number {
    if (this.#local === undefined) {
      this.#local = local;
      this.#now = target;
    }
    const elapsed = Math.max(local - this.#local, 0);
    this.#local += elapsed;
    const behind = target - (this.#now + elapsed);
    if (this.#waiting || Math.abs(behind) > MAX_SLEWED) {
      this.#waiting = target < this.#now;
      this.#now = Math.max(this.#now, target);
    } else {
      const limit = Math.trunc(elapsed * MAX_STEER);
      this.#now += elapsed + clamp(behind, -limit, limit);
    }
    return this.#now;
  }
}

/** A connection, as far as it tells the time. */
export interface ClockSource {
  readonly clock: Estimator;
  readonly heardAt: number;
  matchTime(now: number): number;
}

/** The client's estimate of match time, in one epoch. */
export class MatchClock {
  /**
   * A connection whose clock is better than the active one's. A client changes connections when the
   * network is at its worst, and that is no time to set a clock.
   */
  earlier: ClockSource | undefined;
  #slew = new Slew();
  #stamp = 0;

  /** Keeps the clock of a connection that is being left, if it is the best so far. */
  retire(old: ClockSource): void {
    if (old.clock.ready && (!this.earlier || old.clock.uncertainty < this.earlier.clock.uncertainty)) {
      this.earlier = old;
    }
  }

  read(now: number, conn: ClockSource): { slewed: number; estimate: number } | undefined {
    const { earlier } = this;
    if (!conn.clock.ready && !earlier) return undefined;
    let estimate = (earlier ?? conn).matchTime(now);
    if (earlier && conn.clock.ready) {
      // The active connection's bounds are sure, however loose. A clock that is not being set loses up to a thousandth.
      const middle = conn.matchTime(now);
      const slack = conn.clock.uncertainty;
      estimate = clamp(estimate, middle - slack, middle + slack);
      if (conn.clock.settled && slack <= earlier.clock.uncertainty + (now - earlier.heardAt) / 1000) {
        this.earlier = undefined;
      }
    }
    return { slewed: this.#slew.at(now, estimate), estimate };
  }

  /** While the time is slewing down it is known to be ahead, and an honest stamp claims nothing from the future. */
  stamp(slewed: number, estimate: number): number {
    this.#stamp = Math.max(this.#stamp, Math.trunc(Math.min(slewed, estimate) / US) * US);
    return this.#stamp;
  }
}
