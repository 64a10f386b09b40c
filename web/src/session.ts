import { Actions } from "./actions.js";
import type { Options } from "./api.js";
import { fromUtf8, MAX_UINT32, NONE } from "./bytes.js";
import { MatchClock } from "./clock.js";
import { Config, ENDED, MAX_LEAP, WAITING } from "./config.js";
import { TickmeshError } from "./error.js";
import { Events } from "./events.js";
import { gameFailed, guarded } from "./fault.js";
import { type Drawn, type Move, NOBODY, type Setup } from "./game.js";
import type { Event, Spec } from "./gen/tickmesh/v1/match_pb.js";
import type { PublicSetup, Update, Welcome } from "./gen/tickmesh/v1/player_pb.js";
import { setupRequest } from "./module/abi.js";
import { moveOf } from "./module/instance.js";
import { ModuleLoader } from "./module/loader.js";
import { ModuleReplica } from "./module/replica.js";
import { parseEntries } from "./packing.js";
import { place } from "./pose.js";
import { RelayReplica } from "./relay/replica.js";
import { clamp, fromMicros, MS } from "./time.js";
import { View } from "./view.js";
import { encodeUp } from "./wire.js";
import { type Gateway, ZoneState } from "./zone.js";

const MAX_TICK = MAX_UINT32 - 4 * MAX_LEAP;
const DEFAULT_HORIZON = 250 * MS;

/**
 * One player's part in one match, over any number of connections and epochs. Like all that it holds, it
 * reads no clock and opens no socket. The `on` functions of its options must not call it.
 */
export class Session<S> extends ZoneState<S> {
  readonly actions = new Actions(this, (stamp) => this.#rewind(stamp));
  readonly games: { name: string; version: string; followsUpgrades: boolean }[];
  conns = 0;
  spares: Uint8Array[] = [];
  /** Where to use the spare tokens, best first. */
  urls: readonly string[] = [];
  /** The active connection's gateway has asked the player to go elsewhere. */
  shouldMove = false;
  /** Gets each message that the gateway has for the mesh. */
  onMesh: ((now: number, message: Uint8Array) => void) | undefined;

  events = new Events(this.options);
  view: View | undefined;
  /** Of the player's zone, and the same as it was sent. */
  setup: Setup = { tick: 0, zone: "", level: NONE, options: {} };
  sentSetup: PublicSetup | undefined;
  /** The zone hides the player's avatar from some, so only the zone may show it to others. */
  secret = false;
  /** How far the zone lets dead reckoning stray. */
  tolerance = 0;
  replica: RelayReplica<S> | ModuleReplica | undefined;
  readonly modules = new ModuleLoader(
    () => this.reload(),
    (cause) => this.end(gameFailed(cause)),
  );
  hashesChecked = 0;

  /** The id must be random, and not zero. */
  constructor(
    readonly id: bigint,
    options: Options<S>,
  ) {
    super(options);
    const games = options.game ? [{ name: "relay", version: "1" }] : (options.games ?? []);
    this.games = games.map(({ name, version }) => ({
      name,
      version,
      followsUpgrades: games.some((other) => other.name === name && other.version !== version),
    }));
  }

  /** `settled` says that no pending action is in the history. */
  end(refusal: TickmeshError, settled = false): void {
    if (this.refusal) return;
    this.refusal = refusal;
    this.actions.abandon(settled);
  }

  /** How many ticks older than an action's own tick the player's view of the others was. */
  #rewind(stamp: number): number {
    const { config } = this;
    if (!config || config.turns) return 0;
    const behind = config.predicts ? 0 : this.place(config.tickAt(stamp)) - Math.max(this.shown, this.viewed);
    return clamp(this.view?.rewind(stamp) ?? behind, 0, config.maxRewind);
  }

  /** The replica of a game in TypeScript. */
  get relay(): RelayReplica<S> | undefined {
    return this.replica instanceof RelayReplica ? this.replica : undefined;
  }

  /** Whether there is nothing to show until a module has been loaded. */
  get awaitsGame(): boolean {
    return this.modules.awaited && !this.config?.spec.stateReplication;
  }

  state(now: number): S | undefined {
    return this.#predict(now, true) ? this.relay?.state : undefined;
  }

  draw(now: number): Drawn[] {
    if (this.awaitsGame) return this.view?.newest.map((e) => place(e)) ?? []; // it stands still through an upgrade
    if (!this.relay) this.#predict(now, true);
    return this.view?.draw(now) ?? [];
  }

  /** Runs the client's game up to the tick to show, and returns whether it has a state. */
  #predict(now: number, drawn: boolean): boolean {
    const { actions, replica } = this;
    if (!replica) return false;
    actions.stampAll(now);
    const tick = this.viewTick(now);
    const guesses = actions.guess();
    if (!replica.predict(tick, this.mesh?.withHints(guesses) ?? guesses)) return false;
    if (replica instanceof ModuleReplica) this.view?.simulate(now, replica.tables, tick);
    for (const a of drawn ? actions.pending.slice(0, actions.confirmed + guesses.length) : []) {
      if (a.tick <= tick) actions.respondTo(now, a);
    }
    return true;
  }

  update(now: number, conn: Gateway, u: Update): void {
    const notice = u.notice?.body;
    if (notice?.case === "welcome") {
      if (notice.value.epoch === 0) this.#closingWelcome(now, conn, notice.value);
      else this.#welcome(now, conn, notice.value);
    } else if (notice?.case === "departure") this.#depart(now, conn, notice.value);
    else if (notice?.case === "intermission") this.#beginIntermission(conn, notice.value.detail);
    else if (notice?.case === "module") this.modules.take(conn, notice.value);
    else if (notice?.case === "relayed") {
      if (!this.#superseded(conn) && !this.closing) this.events.takeRelayed(notice.value);
    } else if (notice?.case === "refusal") {
      const { reason, detail } = notice.value;
      conn.refused = true;
      // A node that is full refuses a connection, not the session, if there is another connection to stay on.
      if (this.active && reason === "full") return;
      const settled = reason === "removed" || (reason === "wrong_game" && this.closing) || this.status?.phase === ENDED;
      this.end(new TickmeshError(reason, detail), conn === this.active && settled);
    } else if (notice?.case === "spares" && conn.order >= (this.active?.order ?? 0)) {
      // Also on a new connection, which is waiting for its Welcome.
      this.spares = notice.value.tokens;
      if (notice.value.websockets.length > 0) this.urls = notice.value.websockets;
      this.shouldMove ||= conn === this.active && notice.value.move;
    } else if (conn === this.active && !notice && !this.closing) this.#frame(now, conn, u);
  }

  /** Takes the end of the match, on a connection that stays for a rematch. */
  #beginIntermission(conn: Gateway, detail: string): void {
    if (this.#superseded(conn)) return;
    const ended = new TickmeshError("ended", detail);
    const settled = conn === this.active && this.status?.phase === ENDED;
    if (!this.config || this.leaving) this.end(ended, settled);
    this.shouldMove &&= conn === this.active;
    Object.assign(this, { ended, closing: true, active: conn, status: { ...this.status, phase: ENDED } });
    this.actions.abandon(settled);
  }

  /** Forgets the last match, if a Welcome is that of its rematch. */
  #beginRematch(conn: Gateway, w: Welcome): void {
    if (!this.ended || w.spec?.nonce === this.config?.spec.nonce || this.#superseded(conn)) return;
    conn.rematches = ++this.rematches;
    Object.assign(this, { ended: undefined, closing: false, config: undefined, visit: 0, epoch: 0 });
    this.actions.reset();
    this.events = new Events(this.options);
    this.options.onRematch?.();
  }

  #frame(now: number, conn: Gateway, u: Update): void {
    const shown = this.shown + u.skipped + 1;
    const sealed = shown - u.unsealed;
    const leap = Math.max(shown - this.shown, u.unsealed);
    if (shown < this.shown || sealed < this.sealed || leap > MAX_LEAP || shown > MAX_TICK) {
      throw new Error(`a frame has shown ${shown} and sealed ${sealed}, after ${this.shown} and ${this.sealed}`);
    }
    this.shown = shown;
    if (u.status) {
      this.status = u.status;
      conn.origin = fromMicros(u.origin);
    }
    this.#enter(now, u.entries);
    this.sealed = sealed;
    const hash = this.replica?.seal(now, sealed);
    if (hash !== undefined && u.hash !== undefined && !this.desync) {
      this.hashesChecked++;
      if (hash !== u.hash) this.markDesync(sealed);
    }
    if (u.unfinal !== undefined) this.final = shown - u.unfinal;
    if (this.config?.spec.stateReplication === false) conn.arrived(now, shown, this.config.tick);
    if (!this.relay) this.#predict(now, false); // so that the scene gets each tick when it is shown
    this.#conclude(u.events);
  }

  #enter(now: number, packed: Uint8Array): void {
    for (const e of parseEntries(this.shown, packed)) {
      if (e.tick <= this.sealed) throw new Error(`an entry for tick ${e.tick} came after that was sealed`);
      if (e.seat === this.seat) this.actions.own(now, e);
      this.replica?.add(e);
      this.mesh?.remember(e);
    }
  }

  #conclude(events: Event[]): void {
    this.actions.settle();
    this.events.take(this.zone, events);
  }

  /** Whether a later connection is in use. The events of an earlier one would leave a gap, as its frames are ignored. */
  #superseded(conn: Gateway): boolean {
    return conn.order < (this.active?.order ?? 0);
  }

  /** Replaces all that the session knows of its zone. */
  #welcome(now: number, conn: Gateway, w: Welcome): void {
    const { actions, active: old } = this;
    conn.welcomes++;
    // The gateway counts a setup as delivered, also in a Welcome that is of no other use.
    if (!w.setup || w.setup.level.length + w.setup.options.length > 0) conn.setup = w.setup;
    else if (w.setup.hash !== conn.setup?.hash) throw new Error("a welcome names a level that the client was not sent");
    this.#beginRematch(conn, w);
    const older = w.visit === this.visit ? w.epoch < this.epoch : w.visit < this.visit;
    if (this.closing || older || this.#superseded(conn)) return;
    if (w.sealed > w.shown || w.shown - w.sealed > MAX_LEAP || w.shown > MAX_TICK) {
      throw new Error(`a welcome has shown ${w.shown} and sealed ${w.sealed}`);
    }
    if (
      !this.config &&
      (this.options.move || this.options.newMove) &&
      !this.options.game &&
      !w.spec?.stateReplication
    ) {
      // Or else the player would get an empty view for ever, and no word of why.
      conn.send(encodeUp({ leave: true }));
      this.end(new TickmeshError("wrong_game", `the match sends no entities to move: it needs "replication": "state"`));
      return;
    }
    const inherits = !this.config && w.acceptedActions > 0;
    const arrives = !this.config || w.visit !== this.visit;
    const changed = w.spec?.gameVersion !== this.config?.spec.gameVersion || conn.setup?.hash !== this.sentSetup?.hash;
    // For a game that is compiled in, only some gateways may have a module to offer.
    const offered = w.spec?.clientHash.length && !this.config?.spec.clientHash.length;
    if (arrives) this.#arrive(w);
    if (w.spec && (arrives || changed || offered || this.modules.awaited)) this.#changeRules(w, w.spec, conn.setup);
    const newEpoch = w.epoch !== this.epoch;
    if (newEpoch) {
      this.clock = new MatchClock();
      this.view?.reset();
      actions.unstamp();
      // An earlier session's last actions, which this one's numbers went on from, may be void.
      actions.first = Math.min(actions.first, w.acceptedActions + 1);
    } else if (this.status?.phase === WAITING) this.clock.earlier = undefined;
    else if (old && old !== conn) this.clock.retire(old);
    this.shouldMove &&= conn === old;
    conn.origin = fromMicros(w.origin);
    const { epoch, node, shown, sealed, final, status } = w;
    Object.assign(this, { active: conn, desync: undefined, epoch, node, shown, sealed, final, status });
    this.viewed = 0;
    this.departed = false;
    actions.account(now, w);
    this.replica?.load(w, newEpoch);
    this.mesh?.welcomed(newEpoch);
    this.#enter(now, w.entries);
    if (!this.relay) this.#predict(now, false);
    if (inherits) actions.repeatControls(now); // the seat has an earlier session's controls
    this.#conclude(w.events);
    this.events.advance(this.zone, w.lastEvent);
  }

  /** Begins a visit to a zone. Only the actions go on from the last one. */
  #arrive(w: Welcome): void {
    if (!w.spec) throw new Error("a welcome lacks the match's settings");
    const { seat, ticket, team, visitor, visit } = w;
    if (!this.config) this.events.advance(w.spec.zone, w.lastEvent);
    if (!this.config) this.actions.first = w.acceptedActions + 1;
    Object.assign(this, { seat, ticket, team, visitor, visit, zone: w.spec.zone, epoch: 0 });
    this.turn = 0;
    for (const a of this.actions.pending) a.stamped = false;
  }

  /** Makes the view or the replica afresh, in a new zone or after the match has been upgraded. */
  #changeRules(w: Welcome, spec: Spec, sent: PublicSetup | undefined): void {
    const { game, move, newMove } = this.options;
    const config = new Config(spec);
    const options = JSON.parse(fromUtf8(sent?.options ?? NONE) || "{}");
    this.config = config;
    this.sentSetup = sent;
    this.setup = { tick: config.tick / MS, zone: this.zone, level: sent?.level ?? NONE, options };
    this.replica = undefined;
    this.tolerance = w.reckoning?.threshold ?? 0;
    const steers = this.seat !== NOBODY && config.predicts;
    const wanted = this.options.module !== false && (spec.stateReplication ? steers && !move && !newMove : !game);
    const module = this.modules.find(wanted ? spec.clientHash : NONE);
    const view = (own?: Move) =>
      new View(this, this.actions, config, fromMicros(w.reckoning?.horizon ?? 0) || DEFAULT_HORIZON, own);
    if (spec.stateReplication) {
      const own = newMove && this.seat !== NOBODY ? guarded(() => newMove(this.setup)) : move;
      this.view = view(module ? guarded(() => moveOf(module, spec, sent)) : own);
    } else if (module) {
      this.replica = new ModuleReplica(this, this.actions, module, setupRequest(spec, this.setup.level));
      this.view = view();
    } else if (!this.modules.awaited) {
      this.view = undefined;
      if (game) this.replica = new RelayReplica(this, this.actions, config, game);
    }
  }

  /** Takes a zone's final report on a player whom its game has sent away. */
  #depart(now: number, conn: Gateway, w: Welcome): void {
    if (!this.config || this.closing) return;
    if (this.#superseded(conn)) w.events = [];
    if (w.visit !== this.visit || !w.accounted) {
      const named = w.events.filter((e) => e.zone);
      this.events.take("", named);
      return;
    }
    const { final } = this;
    this.final = this.sealed;
    this.actions.unstamp();
    this.actions.account(now, w);
    this.#conclude(w.events);
    this.final = final;
    this.departed = true;
  }

  /** Takes the Welcome that comes before a Refusal: the final report on this player's actions. */
  #closingWelcome(now: number, conn: Gateway, w: Welcome): void {
    if (!this.config || this.ended) return;
    this.closing = true;
    this.status = w.status ?? this.status;
    // A node of 0.1.0 does not name the zone.
    if (w.visit > this.visit && w.events[0]?.zone === "") this.events.forget(this.zone);
    if (w.accounted) {
      Object.assign(this, { active: conn, sealed: w.final, final: w.final });
      this.actions.unstamp();
      this.actions.account(now, w);
    }
    this.#conclude(w.events);
    if (!w.accounted) this.actions.abandon(false);
  }
}
