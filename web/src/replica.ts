import type { Actions } from "./actions.js";
import type { Welcome } from "./gen/tickmesh/v1/player_pb.js";
import { DROPPED, END, type Entry, entry, sameEntry } from "./packing.js";
import type { Player, TickInput, World } from "./world.js";
import type { ZoneState } from "./zone.js";

const COSMETIC = { key: false, seq: 0, player: "", reason: "", detail: "" };

export type Emit = (kind: string, seat: number, data: Uint8Array) => void;

/**
 * A game that the client runs, in two copies: one that has run the sealed ticks, and one that runs ahead of it on
 * what is known and guessed. A rollback makes the second anew from the first.
 */
export abstract class Replica<W extends World = World> {
  rollbacks = 0;
  /** At the sealed tick. A spectator who is waiting out its delay has none yet. */
  protected world: W | undefined;
  protected ahead: World | undefined;
  protected readonly unsealed = new Map<number, Entry[]>();
  /** The tick after which the game is not stepped, once a backend has ended the match. */
  protected last = Infinity;
  /** For each unsealed tick, the cosmetic events of all its runs. */
  readonly #emitted = new Map<number, Set<string>>();
  #guesses: Entry[] = [];
  /** The earliest tick whose entries have changed since the last prediction. */
  #dirty = Infinity;

  constructor(
    readonly zone: ZoneState,
    readonly actions: Actions,
  ) {}

  /** Goes on from a Welcome. */
  abstract load(w: Welcome, newEpoch: boolean): void;
  /** Runs the sealed copy up to a tick, and returns the zone's hash there. */
  abstract seal(now: number, to: number): number | undefined;
  /** Makes the copy that runs ahead from the sealed one. */
  protected abstract fork(sealed: W): World;
  protected abstract runAhead(world: World, input: TickInput): void;

  /** Whether the game sees an entry. */
  protected sees(e: Entry): boolean {
    return e.kind !== DROPPED;
  }

  /** Those who are seated at the sealed tick. */
  get players(): readonly Player[] {
    return this.world?.players ?? [];
  }

  protected restart(world: W): void {
    this.world = world;
    this.ahead = undefined;
    this.#guesses = [];
    this.last = Infinity;
    this.unsealed.clear();
    this.#emitted.clear();
  }

  protected forget(tick: number): void {
    this.unsealed.delete(tick);
    this.#emitted.delete(tick);
  }

  /** Passes on each cosmetic event of one run of a tick, unless an earlier run has emitted it. */
  protected emitter(tick: number): Emit {
    const counts = new Map<string, number>();
    // Data is left out of the comparison: a rollback that moves a shot by a little has not fired another.
    return (kind, seat, data) => {
      const name = `${kind} ${seat}`;
      const n = (counts.get(name) ?? 0) + 1;
      const emitted = this.#emitted.get(tick) ?? new Set();
      counts.set(name, n);
      if (emitted.has(`${name} ${n}`)) return;
      this.#emitted.set(tick, emitted.add(`${name} ${n}`));
      this.zone.options.onEvent?.({ ...COSMETIC, tick, kind, seat, data });
    };
  }

  add(e: Entry): void {
    const entries = this.unsealed.get(e.tick) ?? [];
    entries.push(e);
    if (e.kind === END) this.last = e.tick;
    this.unsealed.set(e.tick, entries);
    const i = this.#guesses.findIndex((g) => g.seat === e.seat);
    if (i >= 0 && sameEntry(this.#guesses[i], e)) this.#guesses.splice(i, 1);
    else if (this.sees(e)) this.#dirty = Math.min(this.#dirty, e.tick);
  }

  /** Runs the game up to a tick, with the player's unconfirmed actions as guessed. Returns whether it has a state. */
  predict(tick: number, actions: Entry[]): boolean {
    try {
      return this.#predict(tick, actions);
    } catch (error) {
      // The zone never sees a mate's hint, so what that breaks is only the copy that runs ahead.
      this.ahead = undefined;
      if (!this.zone.mesh?.distrust()) throw error;
      return this.#predict(tick, this.actions.guess());
    }
  }

  #predict(tick: number, actions: Entry[]): boolean {
    const { world } = this;
    if (!world) return false;
    const to = Math.min(tick, this.last);
    if (to <= world.at) {
      this.ahead = undefined;
      return true;
    }
    const guesses = actions.map(entry).filter((a) => this.sees(a));
    let same = 0;
    while (guesses[same] && this.#guesses[same] && sameEntry(guesses[same], this.#guesses[same])) same++;
    const dirty = Math.min(this.#dirty, guesses[same]?.tick ?? Infinity, this.#guesses[same]?.tick ?? Infinity);
    this.#guesses = guesses;
    this.#dirty = Infinity;

    let { ahead } = this;
    if (ahead && dirty <= ahead.at) this.rollbacks++;
    if (!ahead || dirty <= ahead.at || ahead.at < world.at) ahead = this.fork(world);
    for (let t = ahead.at + 1; t <= to && !ahead.over; t++) {
      this.runAhead(ahead, ahead.advance([...(this.unsealed.get(t) ?? []), ...guesses.filter((g) => g.tick === t)]));
    }
    this.ahead = ahead;
    return true;
  }
}
