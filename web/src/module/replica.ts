import type { Actions } from "../actions.js";
import { NONE } from "../bytes.js";
import type { Extras } from "../extras.js";
import { gameFailed, guarded } from "../fault.js";
import type { Entity } from "../game.js";
import type { Welcome } from "../gen/tickmesh/v1/player_pb.js";
import type { Entry } from "../packing.js";
import { Replica } from "../replica.js";
import { type TickInput, World, zoneHash } from "../world.js";
import type { ZoneState } from "../zone.js";
import * as abi from "./abi.js";
import { Instance } from "./instance.js";

/** For how many sealed ticks a failure is remembered. */
const FAILURE_TICKS = 250;

/** The view after one tick. */
export interface Table {
  entities: Entity[];
  globals: Extras;
}

/** A game whose rules are a module, which the zone runs too. */
export class ModuleReplica extends Replica {
  /** The ticks that have been run since somebody last emptied it. */
  readonly tables = new Map<number, Table>();
  /** Set once a call has failed here, until the next Welcome. */
  #failed = false;
  #sealed: Instance;
  #predicted: Instance;
  #features = 0;
  #snapshot: Uint8Array = NONE;
  #failures = 0;

  constructor(
    zone: ZoneState,
    actions: Actions,
    readonly module: WebAssembly.Module,
    readonly setup: abi.Request,
  ) {
    super(zone, actions);
    [this.#sealed, this.#predicted] = guarded(() => [this.#create(), this.#create()]);
  }

  #create(): Instance {
    const instance = new Instance(this.module);
    if (!(instance.features & abi.HAS_STATE)) {
      throw new Error("the match replicates inputs, and its module for players can only move an avatar");
    }
    const reply = instance.call(abi.NEW, this.setup);
    this.#features = instance.features & (reply.left >= 4 ? reply.i32() : -1);
    return instance;
  }

  /**
   * A failure here may come from a wrong guess or a worn heap, and if it is the zone's too the match ends. So the game
   * starts again from a new Welcome, unless that has not helped the last two times.
   */
  #attempt<T>(run: () => T): T | undefined {
    try {
      return this.#failed ? undefined : run();
    } catch (error) {
      this.#failed = true;
      this.#failures += FAILURE_TICKS;
      if (this.#failures > 2 * FAILURE_TICKS) throw gameFailed(error);
      this.zone.reload();
      return undefined;
    }
  }

  load(w: Welcome): void {
    if (w.snapshot.length === 0) return;
    const world = new World(w.sealed, w.snapshot);
    this.restart(world);
    this.#snapshot = w.snapshot;
    this.tables.clear();
    guarded(() => {
      if (this.#failed) [this.#sealed, this.#predicted] = [this.#create(), this.#create()];
      this.#failed = false;
      this.#sealed.call(abi.LOAD, world.state);
      this.#view(this.#sealed, world.at);
    });
  }

  seal(_: number, to: number): number | undefined {
    const { world } = this;
    if (!world || world.at >= to) return undefined;
    return this.#attempt(() => {
      while (world.at < to && !world.over) {
        this.#step(this.#sealed, world, world.advance(this.unsealed.get(world.at + 1) ?? []));
        this.forget(world.at);
        this.#failures = Math.max(this.#failures - 1, 0);
      }
      this.#snapshot = world.save(this.#sealed.call(abi.SAVE).bytes);
      return zoneHash(this.#snapshot);
    });
  }

  override predict(tick: number, actions: Entry[]): boolean {
    return !!this.#attempt(() => super.predict(tick, actions));
  }

  protected fork(sealed: World): World {
    const world = new World(sealed.at, this.#snapshot);
    this.#predicted.call(abi.LOAD, world.state);
    return world;
  }

  protected runAhead(world: World, input: TickInput): void {
    this.#step(this.#predicted, world, input);
  }

  #step(instance: Instance, world: World, input: TickInput): void {
    const { over, gone } = instance.call(abi.STEP, abi.stepRequest(input)).outcome(this.emitter(input.tick));
    world.over = over;
    world.players = world.players.filter((p) => !gone.includes(p.seat));
    this.#view(instance, input.tick);
  }

  #view(instance: Instance, tick: number): void {
    if (!(this.#features & abi.HAS_VIEW)) return;
    const view = instance.call(abi.VIEW);
    const entities = view.list(() => view.entity(this.zone.seat));
    const globals = this.#features & abi.HAS_GLOBALS ? instance.call(abi.GLOBALS) : undefined;
    this.tables.set(tick, { entities, globals: { more: globals?.numbers(), text: globals?.data() } });
  }
}
