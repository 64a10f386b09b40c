import { type Action, type Actions, steers } from "./actions.js";
import { type Config, MAX_LEAP, RUNNING } from "./config.js";
import { type Extras, globalsOf } from "./extras.js";
import { guarded } from "./fault.js";
import type { Controls, Drawn, Entity, Globals, Move } from "./game.js";
import { cut } from "./lists.js";
import type { Table } from "./module/replica.js";
import { INPUT } from "./packing.js";
import { avatarOf, copy, place, plus } from "./pose.js";
import { Prediction, type Sample } from "./prediction.js";
import { MAX_CUT, Scene } from "./scene.js";
import { clamp, MS } from "./time.js";
import type { ZoneState } from "./zone.js";

/** What a session draws from: the tables that the zone sends, or those of a module that the client runs. */
export class View {
  readonly corrections = { own: { count: 0, sum: 0, max: 0 }, others: { count: 0, sum: 0, max: 0 } };
  /** The newest table, as the zone sent it. */
  newest: Entity[] = [];
  newestTick = 0;
  scene: Scene;
  #globals = globalsOf();
  #globalsFrom: Extras | undefined;
  /** The same, with the avatar as it will be once the zone has every action. */
  #predicted: Entity[] = [];
  /** The avatars of those tables, by tick. */
  #track: Sample[] = [];
  /** How many of this seat's actions the newest table includes. */
  #applied = 0;
  /** The ticks that a module has run beyond the complete one, which has everybody's actions. */
  readonly #ahead = new Map<number, Table>();
  #complete = 0;
  readonly #move: ((avatar: Entity, controls: Controls) => void) | undefined;

  constructor(
    readonly zone: ZoneState,
    readonly actions: Actions,
    readonly config: Config,
    readonly horizon: number,
    move: Move | undefined,
  ) {
    if (move && config.predicts) {
      this.#move = (avatar, controls) => {
        guarded(() => move(avatar, controls, config.tick / MS));
        avatar.angle &= 0xffff;
      };
    }
    this.scene = this.#newScene();
  }

  #newScene(): Scene {
    const { tick, predicts, spec } = this.config;
    const own = this.#move || (predicts && !spec.stateReplication) ? new Prediction(tick, this.#move) : undefined;
    const bucket = spec.mode === "bucket";
    const most = spec.stateReplication || bucket ? Math.min(tick / 2, MAX_CUT) : 0;
    const ahead = spec.stateReplication && !bucket ? tick : 0;
    return new Scene(tick, most, ahead, this.zone.seat, this.horizon / tick, own, this.corrections);
  }

  /** Forgets the match so far, for an epoch whose time starts from an earlier point. */
  reset(): void {
    this.scene = this.#newScene();
    this.#track = [];
    this.#applied = this.newestTick = 0;
    this.#ahead.clear();
  }

  /** Takes the ticks that a module has run, and empties `fresh`. Of those not shown yet, only the avatar is drawn. */
  simulate(now: number, fresh: Map<number, Table>, to: number): void {
    const { zone, scene } = this;
    const complete = this.config.predicts ? zone.shown : to;
    const changed = fresh.size > 0;
    for (const [tick, table] of fresh) this.#ahead.set(tick, table);
    fresh.clear();
    for (const [tick, { entities, globals }] of [...this.#ahead].sort((a, b) => a[0] - b[0])) {
      if (tick > complete) {
        if (changed || this.#complete !== complete) scene.predict(tick, entities);
        continue;
      }
      this.#ahead.delete(tick);
      const at = this.#time(now);
      if (tick >= this.newestTick) {
        this.add(now, tick, entities, 0);
        this.setGlobals(globals);
      } else if (at !== undefined) scene.add(tick, at, entities);
    }
    this.#complete = complete;
  }

  add(now: number, tick: number, entities: Entity[], applied: number): void {
    this.#applied = applied;
    this.newest = entities;
    this.newestTick = tick;
    this.#predicted = entities.map((e) => (this.#move && avatarOf(e, this.zone.seat) ? this.#anticipate(tick, e) : e));
    const at = this.#time(now);
    if (at !== undefined) this.scene.add(tick, at, this.#predicted);
  }

  get globals(): Globals {
    return this.#globals;
  }

  setGlobals(newest: Extras | undefined): void {
    if (newest !== this.#globalsFrom) this.#globals = globalsOf(newest);
    this.#globalsFrom = newest;
  }

  draw(now: number): Drawn[] {
    const { actions } = this;
    actions.stampAll(now);
    this.#handControls();
    // An input shows once it is predicted, and the rest once the zone's entities include them.
    const upTo = this.zone.viewTick(now);
    for (const [i, a] of actions.pending.entries()) {
      const predicted = a.kind === INPUT && this.#move && a.stamped && a.tick <= upTo;
      if (predicted || actions.first + i <= this.#applied) actions.respondTo(now, a);
    }
    const at = this.#time(now);
    if (at === undefined) return this.#predicted.map((e) => place(e));
    this.#lead(at);
    const view = this.scene.view(at);
    this.zone.mesh?.draw(now, view);
    return view;
  }

  /** The avatar as it is predicted for some ticks from now, with nothing faded. */
  avatar(now: number, ticks: number): Drawn | undefined {
    const at = this.#time(now);
    if (at === undefined) return undefined;
    this.actions.stampAll(now);
    this.#handControls();
    const issued = this.config.tickAt(at);
    return this.scene.own?.draw(at / this.config.tick + this.zone.place(issued) - issued + ticks);
  }

  rewind(stamp: number): number {
    this.#lead(stamp);
    return this.scene.rewind(stamp);
  }

  /** The match time, if ticks follow it. If not, the view stands still. */
  #time(now: number): number | undefined {
    const at = this.zone.time(now);
    return !this.config.turns && this.zone.status?.phase === RUNNING ? at : undefined;
  }

  #lead(at: number): void {
    const issued = this.config.tickAt(at);
    this.scene.lead = (this.zone.place(issued) - issued) * this.config.tick;
  }

  /**
   * Adds to the zone's avatar what the actions on their way will do to it. Timewarp puts those into
   * ticks that it has shown, so without this each change of controls would look like an error.
   */
  #anticipate(tick: number, zones: Entity): Entity {
    const { actions } = this;
    const { pending } = actions;
    const track = this.#track;
    const entity = copy(zones);
    actions.guess();
    cut(track, (s) => s.tick >= tick);
    while (track[1]?.tick <= this.zone.sealed || track.length > MAX_LEAP) track.shift();
    const known = clamp(this.#applied - actions.first + 1, 0, pending.length);
    const next = pending[known];
    const from = next?.stamped && next.tick <= tick && track.findLast((s, i) => i === 0 || s.tick < next.tick);
    if (from && from.entity.teleports === entity.teleports && tick - from.tick <= MAX_LEAP) {
      const without = this.#steer(from, tick, pending.slice(0, known));
      const withAll = this.#steer(from, tick, pending);
      for (const v of ["pos", "vel", "acc"] as const) entity[v] = plus(plus(entity[v], withAll[v], 1), without[v], -1);
      entity.angle = (entity.angle + withAll.angle - without.angle) & 0xffff;
    }
    track.push({ tick, entity });
    return entity;
  }

  /** Moves an avatar on to a tick, under some of the pending actions. */
  #steer(from: Sample, to: number, actions: Action[]): Entity {
    const avatar = copy(from.entity);
    let held = this.actions.held;
    for (let t = from.tick + 1, i = 0; t <= to; t++) {
      let pressed = 0;
      for (; actions[i]?.stamped && actions[i].tick <= t; i++) {
        if (!steers(actions[i])) continue;
        held = actions[i];
        if (actions[i].tick === t) pressed |= held.buttons;
      }
      this.#move?.(avatar, { buttons: (held.buttons | pressed) >>> 0, data: held.data });
    }
    return avatar;
  }

  /** Gives the scene the controls of each tick, as the zone will execute them. */
  #handControls(): void {
    const { actions } = this;
    const { own } = this.scene;
    if (actions.steered || !own || !this.#move) return;
    actions.guess();
    own.control(0, actions.held);
    let tick = 0;
    let pressed = 0;
    for (const [i, a] of actions.pending.entries()) {
      if (!steers(a) || !(a.stamped || i < actions.confirmed)) continue;
      pressed = (a.buttons | (a.tick === tick ? pressed : 0)) >>> 0;
      tick = a.tick;
      own.control(tick, { buttons: pressed, data: a.data });
      if (pressed !== a.buttons) own.control(tick + 1, { buttons: a.buttons, data: a.data });
    }
    actions.steered = true;
    this.scene.changed = true;
  }
}
