import type { Corrections } from "./api.js";
import type { Drawn, Entity, Vec } from "./game.js";
import { pushCapped, sorted } from "./lists.js";
import { avatarOf, carryOn, distance, ORIGIN, place, plus, same, wrap } from "./pose.js";
import type { Prediction, Sample } from "./prediction.js";
import { clamp, MS } from "./time.js";

/** How many arrivals the delay is judged by. */
const ARRIVALS = 64;
/** The jitter that is buffered. Dead reckoning covers the rest. */
const MAX_JITTER = 200 * MS;
/** A delay that is out by more jumps. */
const MAX_SLEW = 500 * MS;
/** What 150 ms leave for the delay. Under state replication and in bucket it is cut toward that, by at most MAX_CUT. */
const DELAY_BUDGET = 60 * MS;
export const MAX_CUT = 10 * MS;
/** The time constant of a correction. */
const FADE_TIME = 33 * MS;

/** An entity of the last view: where it belonged, and how far from there it was shown. */
interface Shown {
  drawn: Drawn;
  offset: Vec;
  turn: number;
}

/** Returns a function that finds entities in a table, in rising order of id. */
function seeker(entities: Entity[] = []): (e: Entity) => Entity | undefined {
  let i = 0;
  return (e) => {
    while (entities[i]?.id < e.id) i++;
    return entities[i] && same(e, entities[i]) ? entities[i] : undefined;
  };
}

function count(c: Corrections, size: number): void {
  if (size < 1) return;
  c.count++;
  c.sum += size;
  c.max = Math.max(c.max, size);
}

/**
 * Turns tables of entities, which come late or not at all, into smooth motion. The others are drawn
 * a little in the past, and the avatar in the present. Its times are the match times of one epoch.
 */
export class Scene {
  /** How far the view of the others is behind. */
  delay = 0;
  /** Something has changed since the last view. */
  changed = false;
  /** How far ahead the player's actions take effect. The avatar is drawn that far ahead. */
  #lead = 0;
  #tables: { tick: number; entities: Entity[] }[] = [];
  #late: number[] = [];
  #target = 0;
  #movedAt = 0;
  #shown = new Map<number, Shown>();
  #shownAt = 0;
  #shownRenderTime = 0;
  #shownAvatar: Sample | undefined;

  constructor(
    readonly tick: number,
    /** How much of its buffer it may give up. */
    readonly cut: number,
    /** How much older than a table all but its movement is, as in timewarp. That is drawn so much sooner. */
    readonly ahead: number,
    readonly seat: number,
    /** How many ticks an entity coasts beyond the newest table. */
    readonly horizon: number,
    readonly own: Prediction | undefined,
    readonly corrections: { own: Corrections; others: Corrections },
  ) {}

  set lead(lead: number) {
    this.changed ||= lead !== this.#lead;
    this.#lead = lead;
  }

  /** Takes a tick's table, in place of any that it has for the tick. */
  add(tick: number, arrived: number, entities: Entity[]): void {
    const tables = this.#tables;
    let i = tables.findLastIndex((t) => t.tick <= tick);
    if (i < 0 && tables.length > 0) return; // from before anything that can still be drawn
    if (tables[i]?.tick !== tick) {
      tables.splice(++i, 0, { tick, entities });
      this.#observe(arrived - tick * this.tick, arrived);
      this.#advance(arrived);
    }
    tables[i].entities = entities;
    this.changed = true;
    const avatar = entities.find((e) => avatarOf(e, this.seat));
    if (i === tables.length - 1) this.own?.reconcile(tick, avatar);
    const oldest = (tables[tables.length - 1].tick - 2) * this.tick - MAX_JITTER - MAX_SLEW;
    while (tables[1]?.tick * this.tick <= oldest) tables.shift();
  }

  /** Takes the avatar from a table that is later than any added, in place of that tick and those after it. */
  predict(tick: number, entities: Entity[]): void {
    this.own?.put(
      tick,
      entities.find((e) => avatarOf(e, this.seat)),
    );
    this.changed = true;
  }

  view(now: number): Drawn[] {
    this.#advance(now);
    if (this.changed) this.#absorb();
    const renderTime = now - this.delay;
    const view = this.#fade(this.#sample(renderTime, now), now - this.#shownAt);
    this.#shownAt = now;
    this.#shownRenderTime = renderTime;
    this.#shownAvatar = this.own?.before((now + this.#lead) / this.tick);
    this.changed = false;
    return view;
  }

  /** How many ticks the view of the others is older than the tick of a command issued now. */
  rewind(now: number): number {
    const newest = this.#tables.at(-1);
    if (!newest) return 0;
    this.#advance(now);
    const runs = Math.floor((now + this.#lead) / this.tick) + 1;
    return clamp(Math.round(runs - Math.min((now - this.delay) / this.tick, newest.tick + this.horizon)), 0, 255);
  }

  /** Aims for the moment by which 95% of tables have arrived, plus a tick, less what is over the budget. */
  #observe(late: number, now: number): void {
    pushCapped(this.#late, late, ARRIVALS);
    const usual = sorted(this.#late)[Math.floor((this.#late.length * 95) / 100)];
    // The cap goes by the newest table, so that the backlog after an outage is forgotten at once.
    this.#target = Math.min(usual, late + MAX_JITTER) + this.tick;
    this.#target -= clamp(this.#target - DELAY_BUDGET, 0, this.cut);
    if (this.#late.length === 1) {
      this.delay = this.#target;
      this.#movedAt = now;
    }
  }

  /** The render time runs at most a tenth fast or slow. */
  #advance(now: number): void {
    const step = Math.trunc(Math.max(now - this.#movedAt, 0) / 10);
    this.#movedAt = Math.max(this.#movedAt, now);
    const off = this.#target - this.delay;
    const jumps = Math.abs(off) > MAX_SLEW;
    this.delay += jumps ? off : clamp(off, -step, step);
    if (jumps) this.#shownRenderTime -= off;
    this.changed ||= jumps;
  }

  /** The others as of one time and the avatar as of another, with nothing faded. */
  #sample(renderTime: number, now: number): Drawn[] {
    const own = this.own?.draw((now + this.#lead) / this.tick);
    const tables = this.#tables;
    const i = tables.findLastIndex((t, i) => i === 0 || t.tick * this.tick <= renderTime + this.ahead);
    const view: Drawn[] = [];
    if (i >= 0) {
      const a = tables[i];
      const ticks = Math.max(renderTime - a.tick * this.tick, i ? -this.ahead : 0) / this.tick;
      const b = tables[ticks < 0 ? i - 1 : i + 1];
      const [next, before, earlier] = [b, tables[i - 1], tables[i - 2]].map((t) => seeker(t?.entities));
      for (const e of a.entities) {
        if (own && (e.id === own.state.id || avatarOf(e, this.seat))) continue;
        const drawn = place(e, ticks, this.horizon, next(e), b?.tick - a.tick);
        view.push(b ? drawn : carryOn(drawn, Math.min(ticks, this.cut / this.tick), before(e), earlier(e)));
      }
    }
    if (own) view.splice(view.findLastIndex((e) => e.state.id < own.state.id) + 1, 0, own);
    return view;
  }

  #find(e: Drawn): Shown | undefined {
    const shown = this.#shown.get(e.state.id);
    return shown && same(shown.drawn.state, e.state) ? shown : undefined;
  }

  /** Works the last view out again. Whatever has moved is a correction, and goes into an offset. */
  #absorb(): void {
    const view = this.#sample(this.#shownRenderTime, this.#shownAt);
    // After a long pause between views, what the last was made from is gone.
    const othersKept = this.#shownRenderTime >= this.#tables[0]?.tick * this.tick;
    const ownKept = this.own?.before((this.#shownAt + this.#lead) / this.tick);
    for (const e of view) {
      const own = this.own?.track.length && avatarOf(e.state, this.seat);
      const shown = this.#find(e);
      if (!shown || !(own ? ownKept : othersKept)) continue;
      shown.offset = plus(plus(shown.offset, shown.drawn, 1), e, -1);
      shown.turn = wrap(shown.turn + shown.drawn.angle - e.angle);
      if (!own) count(this.corrections.others, distance(shown.drawn, e));
    }
    // The avatar is judged at a whole tick: new controls change the tick under way, and are no error.
    const was = this.#shownAvatar;
    const is = was && this.own?.before(was.tick);
    if (was && is?.tick === was.tick && same(was.entity, is.entity)) {
      count(this.corrections.own, distance(was.entity.pos, is.entity.pos));
    }
  }

  /** Adds to a view what is left of the offsets, and remembers it. */
  #fade(view: Drawn[], elapsed: number): Drawn[] {
    const left = Math.exp(-Math.max(elapsed, 0) / FADE_TIME);
    const shown = new Map<number, Shown>();
    const faded = view.map((drawn) => {
      const was = this.#find(drawn);
      const visible = was && distance(was.offset, ORIGIN) + Math.abs(was.turn) > 1e-6;
      const offset = visible ? plus(ORIGIN, was.offset, left) : ORIGIN;
      const turn = visible ? was.turn * left : 0;
      shown.set(drawn.state.id, { drawn, offset, turn });
      const { x, y, z } = plus(drawn, offset, 1);
      return { x, y, z, angle: wrap(drawn.angle + turn), state: drawn.state };
    });
    this.#shown = shown;
    return faded;
  }
}
