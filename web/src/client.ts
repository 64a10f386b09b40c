import { commandData } from "./actions.js";
import type { ConnectedClient, Info, Options, Ticket } from "./api.js";
import { decode, encode } from "./codec.js";
import { Connection, clock } from "./connection.js";
import { TickmeshError } from "./error.js";
import { globalsOf } from "./extras.js";
import type { Controls, Drawn, Entity, Globals, Setup } from "./game.js";
import type { Internals } from "./internals.js";
import { parseEntries } from "./packing.js";
import { isReserved } from "./relay/messages.js";
import { Session } from "./session.js";
import { MS } from "./time.js";
import { encodeUp } from "./wire.js";

const TOKEN_SIZE = 2048;
const MAX_REMATCH_WAIT = 600_000;
const PHASES = ["waiting", "waiting", "running", "paused", "ended"] as const;

function tokenOf({ token }: Ticket): Uint8Array {
  try {
    const bytes = typeof token === "string" ? Uint8Array.from(atob(token), (c) => c.charCodeAt(0)) : token;
    if (bytes.length > 0 && bytes.length <= TOKEN_SIZE) return bytes;
  } catch {
    // It is no more a token than one of the wrong size.
  }
  throw new TickmeshError("invalid", "the ticket's token is not one from match.join or match.watch");
}

/** The public face of a session and its connection. */
export class LiveClient<S> implements ConnectedClient<S> {
  /** Settles with the first Welcome, or with the end. */
  readonly welcomed: Promise<ConnectedClient<S>>;
  readonly done: Promise<TickmeshError>;
  readonly #session: Session<S>;
  readonly #connection: Connection;

  constructor(ticket: Ticket, options: Options<S>) {
    if (!Array.isArray(ticket?.websocket) || ticket.websocket.length === 0) {
      throw new TickmeshError("invalid", "the ticket lists no websocket URL");
    }
    if (!options.WebSocket && typeof WebSocket === "undefined") {
      throw new TickmeshError("invalid", "there is no global WebSocket: pass the one of the package ws as an option");
    }
    const { rematchWait = 0, onRematch } = options;
    if (!(rematchWait >= 0 && rematchWait <= MAX_REMATCH_WAIT)) {
      throw new TickmeshError("invalid", `rematchWait: ${rematchWait} is not from 0 to ${MAX_REMATCH_WAIT}`);
    }
    // Each in a microtask of its own, so that it may call the client, and throws like any listener.
    const later = <T>(f?: (value: T) => void) => f && ((value: T) => queueMicrotask(() => f(value)));
    const { onEvent, onOutcome, onDesync, signal } = options;
    const hooks = { onEvent: later(onEvent), onOutcome: later(onOutcome), onDesync: later(onDesync) };
    Object.assign(hooks, { onRematch: later<void>(onRematch) });
    const session = new Session(crypto.getRandomValues(new BigUint64Array(1))[0] | 1n, { ...options, ...hooks });
    session.spares = [tokenOf(ticket)];
    session.urls = ticket.websocket;
    this.#session = session;

    const abort = () => this.close();
    let welcome: (client: ConnectedClient<S>) => void;
    let finish: (error: TickmeshError) => void;
    this.done = new Promise((resolve) => {
      finish = resolve;
    });
    this.welcomed = new Promise((resolve, reject) => {
      welcome = resolve;
      this.done.then(reject);
    });
    this.#connection = new Connection(session, () => {
      const { active, refusal } = session;
      const ready = active && !session.awaitsGame;
      if (ready || refusal) signal?.removeEventListener("abort", abort);
      if (refusal) finish(refusal);
      else if (ready) welcome(this);
    });
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) this.close();
    else this.#connection.step();
  }

  /** For the package tickmesh-mesh alone. */
  internals(): Internals {
    const step = () => this.#connection.step();
    return { session: this.#session, clock, step, encode, encodeUp, decode, parseEntries, TickmeshError };
  }

  get error(): TickmeshError | undefined {
    return this.#session.refusal;
  }

  input(controls: Partial<Controls>): number {
    const id = this.#session.actions.input(clock(), controls);
    if (id !== 0) this.#connection.step();
    return id;
  }

  command(data: Uint8Array): number {
    if (this.#session.relay && isReserved(commandData(data))) {
      throw new TickmeshError("invalid", "commands that begin with the bytes ff 74 6d are the client's own");
    }
    return this.#command(data, false);
  }

  keyCommand(data: Uint8Array): number {
    return this.#command(data, true);
  }

  #command(data: Uint8Array, key: boolean): number {
    const id = this.#session.actions.command(clock(), data, key);
    this.#connection.step();
    return id;
  }

  endTurn(): void {
    this.#session.endTurn();
    this.#connection.step();
  }

  view(): Drawn[] {
    return this.#draw((now) => this.#session.draw(now)) ?? [];
  }

  entities(): Entity[] {
    return this.#session.view?.newest ?? [];
  }

  globals(): Globals {
    return this.#session.view?.globals ?? globalsOf();
  }

  setup(): Setup {
    return this.#session.setup;
  }

  state(): S | undefined {
    return this.#draw((now) => this.#session.state(now));
  }

  /** A game that has thrown is in no known state, so that ends the client. */
  #draw<T>(draw: (now: number) => T): T | undefined {
    if (this.error?.reason === "game_failed") return undefined;
    try {
      return draw(clock());
    } catch (error) {
      if (error instanceof TickmeshError) this.#end(error);
      throw error;
    }
  }

  time(): number | undefined {
    const time = this.#session.time(clock());
    return time === undefined ? undefined : time / MS;
  }

  info(): Info {
    const s = this.#session;
    const { actions, config, status, view, replica, seat, node, epoch, shown, sealed, final } = s;
    const { gateway, reconnecting, reconnects, sent, received } = this.#connection;
    const { match = "", game = "", mode = "" } = config?.spec ?? {};
    const { phase = 0, reason = "", detail = "", waitingFor = [] } = status ?? {};
    const corrections = (of: "own" | "others") => ({ count: 0, sum: 0, max: 0, ...view?.corrections[of] });
    return {
      ...{ match, game, mode, seat, reason, detail, epoch, shown, sealed, final },
      ...{ gateway, reconnecting, reconnects, sent, received },
      version: config?.spec.gameVersion ?? "",
      zone: s.zone,
      visitor: s.visitor,
      node: node.split("@")[0], // the rest tells one run of the node from another
      replication: config?.spec.stateReplication ? "state" : "inputs",
      tick: (config?.tick ?? 0) / MS,
      phase: PHASES[phase] ?? "paused",
      waitingFor: [...waitingFor],
      pending: actions.pending.reduce((n, a) => n + a.count, 0),
      rtt: (s.active?.clock.rtt ?? 0) / MS,
      uncertainty: (s.active?.clock.uncertainty ?? 0) / MS,
      response: actions.response / MS,
      confirm: actions.confirmation / MS,
      delay: (view?.scene.delay ?? 0) / MS,
      corrections: { own: corrections("own"), others: corrections("others") },
      catchingUp: (s.relay?.missing ?? 0) > 0 || s.modules.awaited,
      rollbacks: replica?.rollbacks ?? 0,
      hashesChecked: s.hashesChecked,
      hashesCompared: s.relay?.sync.compared ?? 0,
      desyncs: s.desyncs,
    };
  }

  async leave(): Promise<void> {
    this.#session.leaving = true;
    if (this.#session.ended) this.#session.end(this.#session.ended);
    this.#connection.step();
    const error = await this.done;
    if (!["removed", "ended", "replaced"].includes(error.reason)) throw error;
  }

  close(): void {
    this.#end(new TickmeshError("closed", "the client was closed"));
  }

  #end(error: TickmeshError): void {
    this.#session.end(error);
    this.#connection.step();
  }
}
