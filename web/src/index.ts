// The tickmesh client, for browsers and Node.
import type { Client, ConnectedClient, Options, Ticket } from "./api.js";
import { LiveClient } from "./client.js";

export * from "./angle.js";
export type * from "./api.js";
export * from "./error.js";
export * from "./game.js";

/**
 * Uses a ticket from the game's backend, and resolves once the zone has let the player in. The match
 * may not have started. It rejects with a TickmeshError.
 */
export function connect<S = undefined>(ticket: Ticket, options?: Options<S>): Promise<ConnectedClient<S>>;
// The same, as `ReturnType<typeof connect>` and stand-ins for `connect` see it.
export function connect<S = undefined>(ticket: Ticket, options?: Options<S>): Promise<Client<S>>;
export async function connect<S>(ticket: Ticket, options: Options<S> = {}): Promise<ConnectedClient<S>> {
  return new LiveClient(ticket, options).welcomed;
}
