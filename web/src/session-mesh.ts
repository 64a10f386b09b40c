import type { Drawn } from "./game.js";
import type { Entry } from "./packing.js";

/** A session's mesh. Its code is in a package of its own, tickmesh-mesh. */
export interface SessionMesh {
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
