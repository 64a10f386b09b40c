import { TickmeshError } from "./error.js";

/** Runs the user's game, so that what it throws is not taken for a fault of the link. */
export function guarded<T>(run: () => T): T {
  try {
    return run();
  } catch (cause) {
    throw new TickmeshError("game_failed", String(cause), { cause });
  }
}
