/** Why a client was refused or has ended. A newer node may give other reasons. */
export type Reason =
  | "full"
  | "ended"
  | "wrong_game"
  | "wrong_protocol"
  | "expired"
  | "reused"
  | "not_found"
  | "removed"
  | "replaced"
  | "unavailable"
  | "invalid"
  | "busy"
  | "game_failed"
  | "closed"
  | (string & {});

/** A reason, with a sentence for people. For "removed", that is the reason of the kick if it had one. */
export class TickmeshError extends Error {
  override readonly name = "TickmeshError";

  constructor(
    readonly reason: Reason,
    readonly detail: string,
    options?: { cause?: unknown },
  ) {
    super(`${reason}: ${detail}`, options);
  }
}
