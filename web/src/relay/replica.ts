import type { Actions } from "../actions.js";
import { NONE } from "../bytes.js";
import type { Config } from "../config.js";
import { guarded } from "../fault.js";
import type { Game } from "../game.js";
import type { Welcome } from "../gen/tickmesh/v1/player_pb.js";
import { cut } from "../lists.js";
import { type Entry, entry, JOIN } from "../packing.js";
import { Replica } from "../replica.js";
import { type TickInput, World, zoneHash } from "../world.js";
import type { ZoneState } from "../zone.js";
import { bridge, follow } from "./bridge.js";
import { BLANK, isMessage } from "./messages.js";
import { Rules } from "./rules.js";
import { type SealedState, StateSync } from "./sync.js";
import { RelayWorld, type SealedTick } from "./world.js";

/** A game in TypeScript, whose state only the players have. */
export class RelayReplica<S> extends Replica<RelayWorld> implements SealedState {
  readonly sync: StateSync;
  missing = BLANK;
  readonly #rules: Rules<S>;
  #state: S;
  #predicted: S;
  /** The sealed ticks from the oldest checkpoint on, which is before the final one. */
  #log: SealedTick[] = [];
  #checkpoints: { tick: number; bytes: Uint8Array }[] = [];

  constructor(
    zone: ZoneState<S>,
    actions: Actions,
    readonly config: Config,
    game: Game<S>,
  ) {
    super(zone, actions);
    this.#rules = new Rules(game, config);
    this.sync = new StateSync(this, zone, actions, config, game);
    this.#state = this.#predicted = this.#rules.init();
  }

  /** As of the last prediction. */
  get state(): S {
    return this.ahead ? this.#predicted : this.#state;
  }

  save(): Uint8Array {
    return this.#rules.save(this.#state);
  }

  #runSealed(record: SealedTick, fresh: boolean): void {
    this.#state = this.#rules.run(
      this.#state,
      record,
      fresh && this.missing !== BLANK ? this.emitter(record.tick) : undefined,
    );
    if (fresh && this.missing === 0) guarded(() => this.zone.options.onSealed?.(this.#state, record.tick));
  }

  /** Goes on from a Welcome, which has the zone's state but not the game's. */
  load(w: Welcome, newEpoch: boolean): void {
    if (w.snapshot.length === 0) return;
    const world = new RelayWorld(w.sealed, w.snapshot);
    const old = this.world;
    const sealed = old?.at ?? 0;
    const known = this.#log;
    const lastEntry = Math.min(Math.max(0, ...this.unsealed.keys()), world.at);
    while (old && old.at < lastEntry) known.push(old.seal(this.unsealed.get(old.at + 1) ?? []));
    const timeout = this.config.ticks(this.config.timeout) + 2;
    const likely = newEpoch ? w.final : world.at;
    const way =
      old && (follow(known, world, w.snapshot, w.history) ?? bridge(known, world, w.snapshot, likely, timeout));

    this.restart(world);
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
    if (!way?.exact) this.#skip(world, w.snapshot, seats);
    this.sync.welcomed(way?.exact ? way.cut : -1);
  }

  /** Tells the game who has come and gone unseen, in a step of its own, and begins a new log. */
  #skip(world: World, snapshot: Uint8Array, before: { seat: number }[]): void {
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
    this.ahead = undefined;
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

  seal(now: number, to: number): number | undefined {
    const world = this.world;
    if (!world) return undefined;
    while (world.at < to) {
      const record = world.seal(this.unsealed.get(world.at + 1) ?? []);
      this.#log.push(record);
      this.#runSealed(record, true);
      this.forget(record.tick);
      if (record.inputs.length === 0) this.missing = 0;
      this.sync.sealed(now, record, world);
    }
    const keep = Math.min(this.zone.final, this.sync.needs(to));
    while (this.#checkpoints[1]?.tick <= keep) this.#checkpoints.shift();
    this.#log.splice(0, this.#checkpoints[0].tick - this.#log[0].tick);
    return this.hashAt(to);
  }

  override predict(tick: number, actions: Entry[]): boolean {
    return this.missing !== BLANK && super.predict(tick, actions);
  }

  protected override sees(e: Entry): boolean {
    return super.sees(e) && !isMessage(e);
  }

  protected fork(sealed: RelayWorld): World {
    this.#predicted = this.#rules.copy(this.#state);
    return new World(sealed.at, this.#log[this.#log.length - 1].snapshot);
  }

  protected runAhead(_: World, input: TickInput): void {
    this.#predicted = this.#rules.run(this.#predicted, input, this.emitter(input.tick));
  }
}
