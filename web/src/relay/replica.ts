import { fromUtf8, MAX_UINT32, NONE, toUtf8 } from "../bytes.js";
import type { Config } from "../config.js";
import { guarded } from "../fault.js";
import { type Game, NOBODY, type Step } from "../game.js";
import type { Welcome } from "../gen/tickmesh/v1/player_pb.js";
import { DROPPED, type Entry, entry, JOIN, sameEntry } from "../packing.js";
import { cut } from "../prediction.js";
import type { Session } from "../session.js";
import { MS } from "../time.js";
import { bridge } from "./bridge.js";
import { isMessage, MAX_STATE } from "./messages.js";
import { Peers } from "./peers.js";
import { type Happenings, type Past, type Player, World, zoneHash } from "./world.js";

/** The `missing` of a client that has nothing to go on. */
export const BLANK = MAX_UINT32;

/**
 * The user's game, in two copies: one that has run the sealed ticks, and one that runs ahead of it on
 * what is known and guessed. A rollback makes the second anew from the first.
 */
export class Replica<S> {
  readonly peers: Peers;
  /** How many ticks of the state rest on a guess. Above 0, the state is good only for drawing. */
  missing = BLANK;
  rollbacks = 0;
  /** At the sealed tick. A spectator who is waiting out its delay has none yet. */
  #world: World | undefined;
  #state: S;
  /** The sealed ticks from the oldest checkpoint on, which is before the final one. */
  #log: Past[] = [];
  #checkpoints: { tick: number; bytes: Uint8Array }[] = [];
  #unsealed = new Map<number, Entry[]>();
  #guesses: Entry[] = [];
  #ahead: { world: World; state: S } | undefined;
  /** The earliest tick whose entries have changed since the last prediction. */
  #dirty = Infinity;
  /** For each unsealed tick, the cosmetic events of all its runs. */
  #told = new Map<number, Set<string>>();

  constructor(
    readonly session: Session<S>,
    readonly config: Config,
    readonly game: Game<S>,
  ) {
    this.peers = new Peers(this);
    this.#state = this.#init();
  }

  /** Those who are seated at the sealed tick. */
  get players(): readonly Player[] {
    return this.#world?.players ?? [];
  }

  #init(): S {
    return guarded(() => this.game.init({ seed: this.config.spec.seed, tick: this.config.tick / MS }));
  }

  /** Encodes the sealed state. */
  save(): Uint8Array {
    return guarded(() => {
      const { game } = this;
      const bytes = game.save ? new Uint8Array(game.save(this.#state)) : toUtf8(JSON.stringify(this.#state));
      if (bytes.length > MAX_STATE)
        throw new Error(`the state has ${bytes.length} bytes, and the limit is ${MAX_STATE}`);
      return bytes;
    });
  }

  #decode(bytes: Uint8Array): S {
    return guarded(() => (this.game.load ? this.game.load(bytes.slice()) : JSON.parse(fromUtf8(bytes))));
  }

  /** A match without players has the initial state, so whoever comes first needs nobody's. */
  #run(state: S, h: Happenings, aloud = false): S {
    if (h.inputs.length === 0) return this.#init();
    const { tick, leaves, inputs } = h;
    const counts = new Map<string, number>();
    const step: Step = {
      tick,
      leaves,
      inputs,
      joins: h.joins.map((j) => ({ seat: j.seat, player: fromUtf8(j.player), team: fromUtf8(j.team), data: j.data })),
      commands: h.commands
        .filter((c) => !isMessage(c))
        .map(({ seat, data, key, rewind }) => ({ seat, data, key, rewind })),
      // Data is left out of the comparison: a rollback that moves a shot by a little has not fired another.
      emit: (kind, seat = NOBODY, data = NONE) => {
        const name = `${kind} ${seat}`;
        const n = (counts.get(name) ?? 0) + 1;
        const told = this.#told.get(tick) ?? new Set();
        counts.set(name, n);
        if (!aloud || told.has(`${name} ${n}`)) return;
        this.#told.set(tick, told.add(`${name} ${n}`));
        this.session.options.onEvent?.({
          key: false,
          seq: 0,
          tick,
          kind,
          seat,
          player: "",
          data,
          reason: "",
          detail: "",
        });
      },
    };
    guarded(() => this.game.step(state, step));
    return state;
  }

  #runSealed(past: Past, fresh: boolean): void {
    this.#state = this.#run(this.#state, past, fresh && this.missing !== BLANK);
    if (fresh && this.missing === 0) guarded(() => this.session.options.onSealed?.(this.#state, past.tick));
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
    const way = old && bridge(known, world, w.snapshot, newEpoch ? w.final : world.at, timeout);

    this.#world = world;
    this.#ahead = undefined;
    this.#guesses = [];
    this.#unsealed.clear();
    this.#told.clear();
    if (!way?.exact) this.missing = Math.min(this.missing + Math.max(world.at - (way?.cut ?? sealed), 1), BLANK);
    let seats = known[sealed - known[0]?.tick]?.inputs ?? [];
    if (way) {
      cut(known, (p) => p.tick > way.cut);
      cut(this.#checkpoints, (c) => c.tick > way.cut);
      known.push(...way.guessed);
      const from = this.#checkpoints[this.#checkpoints.length - 1];
      this.#state = this.#decode(from.bytes);
      for (const past of known) if (past.tick > from.tick) this.#runSealed(past, way.exact && past.tick > sealed);
      seats = known[known.length - 1].inputs;
    }
    if (!way?.exact) this.#restart(world, w.snapshot, seats);
    this.peers.welcomed(way?.exact ? way.cut : -1);
  }

  /** Tells the game who has come and gone unseen, in a step of its own, and begins a new log. */
  #restart(world: World, snapshot: Uint8Array, before: { seat: number }[]): void {
    const inputs = world.players.map(({ seat }) => ({ seat, buttons: 0, data: NONE }));
    const leaves = before.map((p) => p.seat).filter((seat) => !world.find(seat));
    const come = inputs.filter(({ seat }) => !before.some((p) => p.seat === seat));
    const joins = come.map(({ seat }) => entry({ kind: JOIN, seat }));
    const past = { tick: world.at, leaves, joins, inputs, commands: [], eventful: false, snapshot };
    if (leaves.length + joins.length > 0 || inputs.length === 0) this.#state = this.#run(this.#state, past);
    if (inputs.length === 0) this.missing = 0;
    this.#log = [past];
    this.#checkpoints = [{ tick: world.at, bytes: this.save() }];
  }

  /** Takes another player's state at a tick, and runs it up to the sealed one. It reports whether that worked. */
  adopt(tick: number, bytes: Uint8Array): boolean {
    const log = this.#log.filter((past) => past.tick >= tick);
    if (log[0]?.tick !== tick) return false;
    try {
      this.#state = log.slice(1).reduce((state, past) => this.#run(state, past), this.#decode(bytes));
    } catch {
      return false; // the sender's fault, so it does not end this client
    }
    this.#log = log;
    this.#checkpoints = [{ tick, bytes }];
    this.#ahead = undefined;
    this.missing = 0;
    return true;
  }

  /** The zone's hash at a sealed tick that the log still has. */
  hashAt(tick: number): number | undefined {
    const past = this.#log[tick - this.#log[0].tick];
    return past && zoneHash(past.snapshot);
  }

  /** Saves the sealed state, as one to go back to. */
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
      const past = world.seal(this.#unsealed.get(world.at + 1) ?? []);
      this.#log.push(past);
      this.#runSealed(past, true);
      this.#unsealed.delete(past.tick);
      this.#told.delete(past.tick);
      if (past.inputs.length === 0) this.missing = 0;
      this.peers.sealed(now, past, world);
    }
    const keep = Math.min(this.session.final, this.peers.needs(to));
    while (this.#checkpoints[1]?.tick <= keep) this.#checkpoints.shift();
    this.#log.splice(0, this.#checkpoints[0].tick - this.#log[0].tick);
    return this.hashAt(to);
  }

  /** Lends the state at a tick, with the player's unconfirmed actions as guessed. */
  predict(tick: number, actions: Entry[]): S | undefined {
    try {
      return this.#predict(tick, actions);
    } catch (error) {
      // The zone never sees a mate's hint, so what that breaks is only the copy that runs ahead.
      this.#ahead = undefined;
      if (!this.session.shortcut?.distrust()) throw error;
      return this.#predict(tick, this.session.actions.guess());
    }
  }

  #predict(tick: number, actions: Entry[]): S | undefined {
    const world = this.#world;
    if (!world || this.missing === BLANK) return undefined;
    if (tick <= world.at) return this.#state;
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
      ahead = { world: new World(world.at, snapshot), state: this.#decode(this.save()) };
    }
    for (let t = ahead.world.at + 1; t <= tick; t++) {
      const entries = [...(this.#unsealed.get(t) ?? []), ...guesses.filter((g) => g.tick === t)];
      ahead.state = this.#run(ahead.state, ahead.world.advance(entries), true);
    }
    this.#ahead = ahead;
    return ahead.state;
  }
}
