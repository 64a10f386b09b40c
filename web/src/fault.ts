import { TickmeshError } from "./error.js";

export const gameFailed = (cause: unknown) => new TickmeshError("game_failed", String(cause), { cause });

/** Runs the user's game, so that what it throws is not taken for a fault of the link. */
export function guarded<T>(run: () => T): T {
  try {
    return run();
  } catch (cause) {
    throw gameFailed(cause);
  }
}
