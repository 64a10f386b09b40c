import type { Actions } from "../actions.js";
import { NONE } from "../bytes.js";
import type { Config } from "../config.js";
import { guarded } from "../fault.js";
import type { Game } from "../game.js";
import type { Welcome } from "../gen/tickmesh/v1/player_pb.js";
import { cut } from "../lists.js";
import { DROPPED, END, type Entry, entry, JOIN, sameEntry } from "../packing.js";
import type { ZoneState } from "../zone.js";
import { bridge, follow } from "./bridge.js";
import { BLANK, isMessage } from "./messages.js";
import { Rules } from "./rules.js";
import { type SealedState, StateSync } from "./sync.js";
import { type Player, type SealedTick, World, zoneHash } from "./world.js";

/**
 * The user's game, in two copies: one that has run the sealed ticks, and one that runs ahead of it on
 * what is known and guessed. A rollback makes the second anew from the first.
 */
export class Replica<S> implements SealedState {
  readonly sync: StateSync;
  missing = BLANK;
  rollbacks = 0;
  readonly #rules: Rules<S>;
  /** At the sealed tick. A spectator who is waiting out its delay has none yet. */
  #world: World | undefined;
  #state: S;
  /** The sealed ticks from the oldest checkpoint on, which is before the final one. */
  #log: SealedTick[] = [];
  #checkpoints: { tick: number; bytes: Uint8Array }[] = [];
  #unsealed = new Map<number, Entry[]>();
  #guesses: Entry[] = [];
  #ahead: { world: World; state: S } | undefined;
  /** The earliest tick whose entries have changed since the last prediction. */
  #dirty = Infinity;
  /** The tick after which the game is not stepped, once a backend has ended the match. */
  #last = Infinity;

  constructor(
    readonly zone: ZoneState<S>,
    readonly actions: Actions,
    readonly config: Config,
    game: Game<S>,
  ) {
    this.#rules = new Rules(game, config, zone.options);
    this.sync = new StateSync(this, zone, actions, config, game);
    this.#state = this.#rules.init();
  }

  /** Those who are seated at the sealed tick. */
  get players(): readonly Player[] {
    return this.#world?.players ?? [];
  }

  save(): Uint8Array {
    return this.#rules.save(this.#state);
  }

  #runSealed(record: SealedTick, fresh: boolean): void {
    this.#state = this.#rules.run(this.#state, record, fresh && this.missing !== BLANK);
    if (fresh && this.missing === 0) guarded(() => this.zone.options.onSealed?.(this.#state, record.tick));
  }

  /** Goes on from a Welcome, which has the zone's state but not the game's. */
  load(w: Welcome, newEpoch: boolean): void {
    if (w.snapshot.length === 0) return;
    const world = new World(w.sealed, w.snapshot);
    const old = this.#world;
    const sealed = old?.at ?? 0;
    const known = this.#log;
    const lastEntry = Math.min(Math.max(0, ...this.#unsealed.keys()), world.at);
    while (old && old.at < lastEntry) known.push(old.seal(this.#unsealed.get(old.at + 1) ?? []));
    const timeout = this.config.ticks(this.config.timeout) + 2;
    const likely = newEpoch ? w.final : world.at;
    const way =
      old && (follow(known, world, w.snapshot, w.history) ?? bridge(known, world, w.snapshot, likely, timeout));

    this.#world = world;
    this.#ahead = undefined;
    this.#guesses = [];
    this.#last = Infinity;
    this.#unsealed.clear();
    this.#rules.emitted.clear();
    if (!way?.exact) this.missing = Math.min(this.missing + Math.max(world.at - (way?.cut ?? sealed), 1), BLANK);
    let seats = known[sealed - known[0]?.tick]?.inputs ?? [];
    if (way) {
      cut(known, (p) => p.tick > way.cut);
      cut(this.#checkpoints, (c) => c.tick > way.cut);
      known.push(...way.ticks);
      const from = this.#checkpoints[this.#checkpoints.length - 1];
      this.#state = this.#rules.load(from.bytes);
      for (const record of known)
        if (record.tick > from.tick) this.#runSealed(record, way.exact && record.tick > sealed);
      seats = known[known.length - 1].inputs;
    }
    if (!way?.exact) this.#restart(world, w.snapshot, seats);
    this.sync.welcomed(way?.exact ? way.cut : -1);
  }

  /** Tells the game who has come and gone unseen, in a step of its own, and begins a new log. */
  #restart(world: World, snapshot: Uint8Array, before: { seat: number }[]): void {
    const inputs = world.players.map(({ seat }) => ({ seat, buttons: 0, data: NONE }));
    const leaves = before.map((p) => p.seat).filter((seat) => !world.find(seat));
    const come = inputs.filter(({ seat }) => !before.some((p) => p.seat === seat));
    const joins = come.map(({ seat }) => entry({ kind: JOIN, seat }));
    const record = { tick: world.at, leaves, joins, inputs, commands: [], hasEntries: false, snapshot };
    if (leaves.length + joins.length > 0 || inputs.length === 0) this.#state = this.#rules.run(this.#state, record);
    if (inputs.length === 0) this.missing = 0;
    this.#log = [record];
    this.#checkpoints = [{ tick: world.at, bytes: this.save() }];
  }

  adopt(tick: number, bytes: Uint8Array): boolean {
    const log = this.#log.filter((record) => record.tick >= tick);
    if (log[0]?.tick !== tick) return false;
    try {
      this.#state = log.slice(1).reduce((state, record) => this.#rules.run(state, record), this.#rules.load(bytes));
    } catch {
      return false; // the sender's fault, so it does not end this client
    }
    this.#log = log;
    this.#checkpoints = [{ tick, bytes }];
    this.#ahead = undefined;
    this.missing = 0;
    return true;
  }

  hashAt(tick: number): number | undefined {
    const record = this.#log[tick - this.#log[0].tick];
    return record && zoneHash(record.snapshot);
  }

  checkpoint(tick: number): Uint8Array {
    const last = this.#checkpoints[this.#checkpoints.length - 1];
    if (last.tick === tick) return last.bytes;
    const bytes = this.save();
    this.#checkpoints.push({ tick, bytes });
    return bytes;
  }

  add(e: Entry): void {
    const entries = this.#unsealed.get(e.tick) ?? [];
    entries.push(e);
    if (e.kind === END) this.#last = e.tick;
    this.#unsealed.set(e.tick, entries);
    const i = this.#guesses.findIndex((g) => g.seat === e.seat);
    if (i >= 0 && sameEntry(this.#guesses[i], e)) this.#guesses.splice(i, 1);
    else if (e.kind !== DROPPED && !isMessage(e)) this.#dirty = Math.min(this.#dirty, e.tick);
  }

  /** Runs the sealed copy up to a tick, and returns the zone's hash there. */
  seal(now: number, to: number): number | undefined {
    const world = this.#world;
    if (!world) return undefined;
    while (world.at < to) {
      const record = world.seal(this.#unsealed.get(world.at + 1) ?? []);
      this.#log.push(record);
      this.#runSealed(record, true);
      this.#unsealed.delete(record.tick);
      this.#rules.emitted.delete(record.tick);
      if (record.inputs.length === 0) this.missing = 0;
      this.sync.sealed(now, record, world);
    }
    const keep = Math.min(this.zone.final, this.sync.needs(to));
    while (this.#checkpoints[1]?.tick <= keep) this.#checkpoints.shift();
    this.#log.splice(0, this.#checkpoints[0].tick - this.#log[0].tick);
    return this.hashAt(to);
  }

  /** Returns the live state at a tick, with the player's unconfirmed actions as guessed. */
  predict(tick: number, actions: Entry[]): S | undefined {
    try {
      return this.#predict(tick, actions);
    } catch (error) {
      // The zone never sees a mate's hint, so what that breaks is only the copy that runs ahead.
      this.#ahead = undefined;
      if (!this.zone.mesh?.distrust()) throw error;
      return this.#predict(tick, this.actions.guess());
    }
  }

  #predict(tick: number, actions: Entry[]): S | undefined {
    const world = this.#world;
    if (!world || this.missing === BLANK) return undefined;
    if (Math.min(tick, this.#last) <= world.at) return this.#state;
    const guesses = actions.filter((a) => !isMessage(a)).map(entry);
    let same = 0;
    while (guesses[same] && this.#guesses[same] && sameEntry(guesses[same], this.#guesses[same])) same++;
    const dirty = Math.min(this.#dirty, guesses[same]?.tick ?? Infinity, this.#guesses[same]?.tick ?? Infinity);
    this.#guesses = guesses;
    this.#dirty = Infinity;

    let ahead = this.#ahead;
    if (ahead && dirty <= ahead.world.at) this.rollbacks++;
    if (!ahead || dirty <= ahead.world.at || ahead.world.at < world.at) {
      const { snapshot } = this.#log[this.#log.length - 1];
      ahead = { world: new World(world.at, snapshot), state: this.#rules.copy(this.#state) };
    }
    for (let t = ahead.world.at + 1; t <= Math.min(tick, this.#last); t++) {
      const entries = [...(this.#unsealed.get(t) ?? []), ...guesses.filter((g) => g.tick === t)];
      ahead.state = this.#rules.run(ahead.state, ahead.world.advance(entries), true);
    }
    this.#ahead = ahead;
    return ahead.state;
  }
}
