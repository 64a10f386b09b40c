import type { TickmeshError } from "./error.js";
import type { Controls, Drawn, Entity, Game, Globals, Move, Setup } from "./game.js";

/** The reply of `match.join` or `match.watch`. */
export interface Ticket {
  /** In base64, or as bytes. It opens one connection. */
  token: string | Uint8Array;
  /** The nodes' URLs, best first. */
  websocket: readonly string[];
}

/** The part of a WebSocket that the client uses. Browsers and the package `ws` have it. */
export interface Socket {
  binaryType: string;
  readonly bufferedAmount: number;
  send(data: Uint8Array<ArrayBuffer>): void;
  close(): void;
  addEventListener(type: "open" | "error", listener: () => void): void;
  addEventListener(type: "message", listener: (event: { data: unknown }) => void): void;
  addEventListener(type: "close", listener: (event: { code: number; reason: string }) => void): void;
}

/** A worse network, for trying a game out. It is read for each message, so change it at any time. */
export interface Shape {
  /** Milliseconds added to the round trip, half each way. */
  rtt?: number;
  /** Milliseconds, plus or minus, each way. */
  jitter?: number;
  /** The share of messages that is lost each way, from 0 to 1. */
  loss?: number;
}

/** The `on` functions are called in order, and but for `onSealed` may call the client. */
export interface Options<S = undefined> {
  /** For input replication: the game to run. The match must be of `relay`. */
  game?: Game<S>;
  /** For state replication: predicts the player's avatar. */
  move?: Move;
  /** Takes the place of `move` where that needs the level or the options. It is called on entering a zone. */
  newMove?(setup: Setup): Move;
  /** Unless this is false, a client with none of the three above runs the module that the match offers its players. */
  module?: boolean;
  /** The zone's games that this client can play. A match of any other refuses it. */
  games?: readonly { name: string; version: string }[];
  /** Gets each key event once and in order, and cosmetic events. */
  onEvent?(event: MatchEvent): void;
  /** Gets what became of each action, once. */
  onOutcome?(outcome: Outcome): void;
  /** Tells of a state that was wrong. It heals by itself. */
  onDesync?(desync: Desync): void;
  /** Gets the state of `game`, not to keep, after a tick that no input can change. A failover may repeat ticks. */
  onSealed?(state: S, tick: number): void;
  /**
   * Milliseconds, up to 10 minutes, for which a player stays connected after the end. If the backend calls
   * `match.rematch` by then, the client calls `onRematch` and plays the new match.
   */
  rematchWait?: number;
  onRematch?(): void;
  /** The default is the global one, which Node 20 lacks. Give a subclass to wrap the socket. */
  WebSocket?: new (
    url: string,
  ) => Socket;
  shape?: Shape;
  /** Gives up connecting. It has no effect afterwards. */
  signal?: AbortSignal;
}

/** One player, or spectator, in one match. Times are milliseconds. */
export interface Client<S = undefined> {
  /**
   * Sets the controls, and returns the action's number, or 0 if they are as they were. Like the
   * commands, it throws a TickmeshError for what is too large, too much, or after the end.
   */
  input(controls: Partial<Controls>): number;
  /** Issues a single act of at most 1,000 bytes. It is executed once, or reported as dropped. */
  command(data: Uint8Array): number;
  /** A command that asks for a key event. */
  keyCommand(data: Uint8Array): number;
  /** Lets the open tick of a turn-based match run, once the others have done so too. */
  endTurn(): void;
  /** Under state replication or with a module, what to draw now: the avatar predicted, the others interpolated. */
  view(): Drawn[];
  /** The newest entities that the zone has shown, with nothing predicted. */
  entities(): readonly Readonly<Entity>[];
  /** The live state of `game`, to draw now and not to keep. A late joiner has none until another player sends it. */
  state(): S | undefined;
  /** The match time, once known. It is negative before the start, and goes back only in a new epoch. */
  time(): number | undefined;
  info(): Info;
  /** Gives the seat up after the actions so far, and waits until that is final. */
  leave(): Promise<void>;
  /** Ends the client at once. The seat is held for a minute. */
  close(): void;
  /** Why the client has ended, if it has. */
  readonly error: TickmeshError | undefined;
  /** Resolves with `error`, after the last `on` function. It never rejects. */
  readonly done: Promise<TickmeshError>;
}

// It is apart from Client so that programs that implement that still compile.
/** What `connect` resolves with. */
export interface ConnectedClient<S = undefined> extends Client<S> {
  /** The level and the public options of the player's zone. It is another object after a change of zone. */
  setup(): Readonly<Setup>;
  /** The newest globals that the zone has shown. */
  globals(): Readonly<Globals>;
}

export interface MatchEvent {
  /** Whether it is final. Any other is cosmetic: a rollback may undo its cause. */
  key: boolean;
  /** Counts its zone's key events from 1. Those that are not for this player leave gaps. */
  seq: number;
  tick: number;
  kind: string;
  seat: number;
  player: string;
  data: Uint8Array;
  /** Of the kinds "ended" and "cheat". */
  reason: string;
  detail: string;
  /** Where a key event has happened, in a match of many zones. If the player was not there, `seat` is NOBODY. */
  zone?: string;
  /** Set if the game has addressed the event: `team` is the one that it is for, or empty. */
  private?: boolean;
  team?: string;
}

/** What became of an action. It is "unknown" if the client ended before it could learn. */
export type Outcome =
  | { action: number; fate: "final"; tick: number }
  | { action: number; fate: "dropped"; reason: "late" | "stale" | "ended" }
  | { action: number; fate: "unknown" };

/**
 * "zone": the client's hash was not the zone's. "player": the state of `game` was not that of the
 * player in `seat`. "gap": every player missed more ticks than the zone keeps, so the game goes on from a guess.
 */
export type Desync = { kind: "zone" | "gap"; tick: number } | { kind: "player"; tick: number; seat: number };

/** How far corrections have moved what was on the screen, in the game's unit of length. */
export interface Corrections {
  count: number;
  sum: number;
  max: number;
}

/** A client's status. Times are milliseconds. */
export interface Info {
  match: string;
  game: string;
  /** The game's version, which changes when the match is upgraded. */
  version?: string;
  mode: string;
  replication: "inputs" | "state";
  /** The length of a tick. */
  tick: number;
  /** NOBODY for a spectator. */
  seat: number;
  /** Where the player is, in a match of many zones. With it change the seat, the mode, the tick and the match time. */
  zone: string;
  /** The player's number for the whole match. */
  visitor: number;
  phase: "waiting" | "running" | "paused" | "ended";
  /** Why the match is paused or has ended. */
  reason: string;
  detail: string;
  /** The seats that lockstep is waiting for. */
  waitingFor: number[];
  /** The node that runs the match. The epoch rises when the match moves. */
  node: string;
  epoch: number;
  shown: number;
  sealed: number;
  final: number;
  /** Actions that are not final. */
  pending: number;
  /** The URL of the node that holds the connection. */
  gateway: string;
  reconnecting: boolean;
  reconnects: number;
  rtt: number;
  /** Of `time()`. */
  uncertainty: number;
  /** From the latest action to `view()` or `state()` showing it. */
  response: number;
  /** From the latest action to the frame that shows it executed. */
  confirm: number;
  /** How far behind match time the others are drawn. */
  delay: number;
  corrections: { own: Corrections; others: Corrections };
  /** Whether the state of `game` is missing or a guess, until another player's arrives. */
  catchingUp: boolean;
  rollbacks: number;
  /** Against the zone's, and against other players'. */
  hashesChecked: number;
  hashesCompared: number;
  desyncs: number;
  /** Bytes of payload. */
  sent: number;
  received: number;
}
