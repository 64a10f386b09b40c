// The tickmesh client, for browsers and Node.
import type { Client, Options, Ticket } from "./api.js";
import { LiveClient } from "./client.js";

export * from "./angle.js";
export type * from "./api.js";
export * from "./error.js";
export * from "./game.js";
export * from "./vector.js";

/**
 * Uses a ticket from the game's backend, and resolves once the zone has let the player in. The match
 * may not have started. It rejects with a TickmeshError.
 */
export async function connect<S = undefined>(ticket: Ticket, options: Options<S> = {}): Promise<Client<S>> {
  return new LiveClient(ticket, options).welcomed;
}
