import type { Desync, Options } from "./api.js";
import { type ClockSource, MatchClock } from "./clock.js";
import { type Config, MAX_LEAP, RUNNING, WAITING } from "./config.js";
import type { TickmeshError } from "./error.js";
import type { Status } from "./gen/tickmesh/v1/match_pb.js";
import type { PublicSetup } from "./gen/tickmesh/v1/player_pb.js";
import type { SessionMesh } from "./session-mesh.js";

/** What a session knows of the gateway at the end of a connection. */
export interface Gateway extends ClockSource {
  /** A later connection has a higher one. */
  readonly order: number;
  /** When match time is zero, on the gateway's clock. */
  origin: number;
  refused: boolean;
  welcomes: number;
  /** What the gateway takes the client to have. */
  setup?: PublicSetup;
  /** The session's count of them when this connection was opened, or brought one. */
  rematches: number;
  /** What has come of a module. */
  download?: [hash: string, chunks: Uint8Array[]];
  send(payload: Uint8Array<ArrayBuffer>): void;
  arrived(now: number, tick: number, length: number): void;
}

/**
 * What a session knows of the zone that the player is in, and the times and ticks that follow from
 * that. The session keeps it up to date, and its components read it.
 */
export class ZoneState<S = unknown> {
  /** Of the connection that brought the latest Welcome. Any older one can be closed. */
  active: Gateway | undefined;
  refusal: TickmeshError | undefined;
  /** The end of the last match, while the session waits for a rematch. */
  ended: TickmeshError | undefined;
  rematches = 0;
  leaving = false;
  /** The last Welcome has come, and a Refusal follows it. */
  closing = false;
  /** Between two zones: the last has settled what it took, and no other can have taken any. */
  departed = false;
  mesh: SessionMesh | undefined;

  config: Config | undefined;
  status: Status | undefined;
  seat = 0;
  ticket = 0;
  /** Where the player is in a match of many zones, its number in the match, and its changes of zone. */
  zone = "";
  visitor = 0;
  visit = 0;
  team = "";
  node = "";
  epoch = 0;
  shown = 0;
  sealed = 0;
  final = 0;

  /** Set until a Welcome replaces the state. */
  desync: { tick?: number; welcomes: number; reload?: boolean } | undefined;
  desyncs = 0;

  protected clock = new MatchClock();
  protected turn = 0;
  protected viewed = 0;

  constructor(readonly options: Options<S>) {}

  endTurn(): void {
    this.turn = this.shown + 1;
  }

  #times(now: number) {
    return this.active && !this.ended && this.status?.phase !== WAITING ? this.clock.read(now, this.active) : undefined;
  }

  time(now: number): number | undefined {
    return this.#times(now)?.slewed;
  }

  /** The time to put on an action, if it is known. */
  stamp(now: number): number | undefined {
    const times = this.#times(now);
    if (!times) return undefined;
    if (this.config?.turns) return Math.max(this.shown, this.turn) * this.config.tick;
    return this.clock.stamp(times.slewed, times.estimate);
  }

  /** The tick for an action that was issued in the tick given. */
  place(issued: number): number {
    const pace = this.status?.pace;
    return issued + (pace ? Math.min(issued < pace.from ? pace.before : pace.delay, MAX_LEAP) : 0);
  }

  /** Whether the client runs ticks that the zone has not shown. In lockstep it takes a mesh for that. */
  get guessing(): boolean {
    return !!(this.config?.predicts || this.mesh);
  }

  /** The tick that an action issued now would go into. A client that is a whole window ahead waits. */
  viewTick(now: number): number {
    const { config, shown, status } = this;
    const stamp = this.stamp(now);
    if (stamp === undefined || this.closing || !config || !this.guessing || status?.phase !== RUNNING) return shown;
    const limit = shown + config.horizon + Math.min(status.pace?.delay ?? 0, MAX_LEAP);
    const ahead = config.predicts ? this.place(config.tickAt(stamp)) : (this.mesh?.agreed(now) ?? shown);
    this.viewed = Math.max(this.viewed, Math.min(ahead, limit), shown);
    return this.viewed;
  }

  report(desync: Desync): void {
    this.desyncs++;
    this.options.onDesync?.(desync);
  }

  /** Asks for a Welcome from which to start a module. */
  reload(): void {
    this.desync = { welcomes: this.active?.welcomes ?? 0, reload: true };
  }

  /** Reports a state that is not the zone's, which a new Welcome will replace. */
  markDesync(tick: number): void {
    if (this.desync) return;
    this.desync = { tick, welcomes: this.active?.welcomes ?? 0 };
    this.report({ kind: "zone", tick });
  }
}
