import { pushCapped, sorted } from "./lists.js";
import { clamp, MS, SECOND } from "./time.js";

const SETTLED_AFTER = 8;
const MAX_TRIPS = 16;
const MAX_BINS = 16;
/** Allows for clocks that tick coarsely. */
const GRANULARITY = MS;
/** Samples in a row that contradict the history, and so prove that a clock has stepped. */
const RESTART_AFTER = 3;
/** How fast a bound loses its worth even when the drift is known. */
const WANDER = 50e-6;
const USUAL_DRIFT = 200e-6;
const MAX_DRIFT = 1000e-6;
/** The least error assumed of a bin's offset, in seconds. */
const MIN_NOISE = 0.0005;

/** A limit on the offset at a local time. */
interface Bound {
  at: number;
  offset: number;
}

/** The tightest bounds of a few seconds. */
interface Bin {
  upper: Bound;
  lower: Bound;
}

const scale = (d: number, by: number) => Math.trunc(d * by);
const carried = (b: Bound, to: number, drift: number) => b.offset + scale(to - b.at, drift);
const width = (b: Bin) => (b.upper.offset - b.lower.offset) / SECOND;

/**
 * Follows the offset and drift of a remote clock, as Go's clocksync.Estimator does. No packet arrives
 * before it is sent, so each direction of a sample bounds the offset from one side.
 */
export class Estimator {
  /** The mean of the middle half of the latest round trips. */
  rtt = 0;
  uncertainty = 0;
  #bins: Bin[] = [];
  #opened = 0;
  #trips: number[] = [];
  #last = { sent: 0, returned: 0 };
  #at = 0;
  #offset = 0;
  #drift = 0;
  #driftError = 0;
  #contradictions = 0;

  get ready(): boolean {
    return this.#bins.length > 0;
  }

  /** Whether the estimate is good enough to start a match. */
  get settled(): boolean {
    return this.#trips.length >= SETTLED_AFTER;
  }

  remote(local: number): number {
    return local + this.#offset + scale(local - this.#at, this.#drift);
  }

  /** `sent` and `returned` are on the local clock, the others on the remote one. */
  add(sent: number, received: number, replied: number, returned: number): void {
    const trip = returned - sent - (replied - received);
    if (returned < sent || replied < received || trip < -GRANULARITY - scale(returned - sent, MAX_DRIFT)) return;
    const upper = { at: sent, offset: received - sent };
    const lower = { at: returned, offset: replied - returned };
    if (this.ready && this.#contradicts(upper, lower)) {
      this.#contradictions++;
      if (this.#contradictions < RESTART_AFTER) return;
      this.#bins = [];
      this.#trips = [];
      this.#drift = 0;
    }
    this.#contradictions = 0;
    if (!this.ready || returned > this.#at) this.#at = returned;
    this.#addTrip(sent, returned, Math.max(trip, 0));
    this.#addBounds(upper, lower);
    // Each bound loosens with age, so that fresh ones take over from old ones that were lucky.
    const decay = WANDER + this.#driftError;
    const high = Math.min(...this.#bins.map((b) => carried(b.upper, this.#at, this.#drift + decay)));
    const low = Math.max(...this.#bins.map((b) => carried(b.lower, this.#at, this.#drift - decay)));
    const half = Math.trunc((high - low) / 2);
    this.#offset = low + half;
    this.uncertainty = Math.abs(half);
  }

  #contradicts(upper: Bound, lower: Bound): boolean {
    const slack = this.uncertainty + GRANULARITY + scale(Math.abs(lower.at - this.#bins[0].upper.at), MAX_DRIFT);
    return (
      carried(upper, this.#at, this.#drift) < this.#offset - slack ||
      carried(lower, this.#at, this.#drift) > this.#offset + slack
    );
  }

  #addTrip(sent: number, returned: number, trip: number): void {
    const trips = this.#trips;
    // Samples that come back much closer together than they left sat in one queue, and count as one.
    if (trips.length > 0 && returned - this.#last.returned <= Math.abs(sent - this.#last.sent) / 4) {
      trips[trips.length - 1] = Math.min(trips[trips.length - 1], trip);
    } else pushCapped(trips, trip, MAX_TRIPS);
    this.#last = { sent, returned };
    const middle = sorted(trips).slice(trips.length >> 2, trips.length - (trips.length >> 2));
    this.rtt = Math.trunc(middle.reduce((a, b) => a + b) / middle.length);
  }

  #addBounds(upper: Bound, lower: Bound): void {
    const bins = this.#bins;
    const bin = bins.at(-1);
    // The first bins are shorter, to learn the drift sooner.
    if (bin && lower.at - this.#opened < Math.min(bins.length, 4) * SECOND) {
      if (upper.offset <= carried(bin.upper, upper.at, this.#drift)) bin.upper = upper;
      if (lower.offset >= carried(bin.lower, lower.at, this.#drift)) bin.lower = lower;
      return;
    }
    pushCapped(bins, { upper, lower }, MAX_BINS);
    this.#opened = lower.at;
    [this.#drift, this.#driftError] = fitDrift(bins.slice(0, -1));
  }
}

/** Least squares over pairs of bins. Two with unlike round trips saw different routes, and weigh little. */
function fitDrift(bins: Bin[]): [slope: number, error: number] {
  if (bins.length < 2) return [0, USUAL_DRIFT];
  const steps = sorted(bins.slice(1).map((b, i) => Math.abs(width(b) - width(bins[i]))));
  const noise = Math.max(steps[steps.length >> 1], MIN_NOISE);
  let sumXY = 0;
  let sumXX = 0;
  for (const [i, a] of bins.entries()) {
    for (const b of bins.slice(i + 1)) {
      const change = (of: keyof Bound) => (b.upper[of] - a.upper[of] + (b.lower[of] - a.lower[of])) / 2 / SECOND;
      const dx = change("at");
      const dy = change("offset");
      if (Math.abs(dy) > MAX_DRIFT * Math.abs(dx) + 4 * noise) continue;
      const weight = 1 / (noise ** 2 + (width(a) - width(b)) ** 2) / bins.length;
      sumXY += weight * dx * dy;
      sumXX += weight * dx * dx;
    }
  }
  const precision = sumXX + 1 / USUAL_DRIFT ** 2;
  return [clamp(sumXY / precision, -MAX_DRIFT, MAX_DRIFT), 1 / Math.sqrt(precision)];
}
