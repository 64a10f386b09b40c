import type { TickmeshError } from "./error.js";
import type { Drawn } from "./game.js";
import type { Entry, parseEntries } from "./packing.js";
import type { Session } from "./session.js";
import type { decode, encode, encodeUp } from "./wire.js";

/** A session's mesh. Its code is in a package of its own, tickmesh-mesh. */
export interface Shortcut {
  /** Sends what is due, and returns when to call it again. */
  step(now: number): number;
  close(now: number): void;
  /** May move the entities of a view. */
  draw(now: number, view: Drawn[]): void;
  /** The history starts again from the sealed tick. */
  welcomed(newEpoch: boolean): void;
  remember(e: Entry): void;
  /** Adds to the player's own guesses the team-mates' actions that the zone has not shown. */
  withHints(guesses: Entry[]): Entry[];
  /** Drops the hints until the next epoch, as the game has thrown. It reports whether one may be the cause. */
  distrust(): boolean;
  /** The last tick of lockstep for which the client has every player's actions. */
  agreed(now: number): number;
}

/** What a client lends to its mesh, so that the two packages have one copy of each. */
export interface Lent {
  session: Session<unknown>;
  clock(): number;
  /** Call it after anything that the mesh was told. */
  step(): void;
  encode: typeof encode;
  encodeUp: typeof encodeUp;
  decode: typeof decode;
  parseEntries: typeof parseEntries;
  TickmeshError: typeof TickmeshError;
}
