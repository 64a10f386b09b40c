/** The tickmesh client, for browsers and Node. */
export type * from "./api.js";
export { type Reason, TickmeshError } from "./error.js";
export type * from "./game.js";
export { NOBODY } from "./game.js";

import type { Client, Options, Ticket } from "./api.js";

/**
 * Uses a ticket from the game's backend, and resolves once the zone has let the player in. The match
 * may not have started. It rejects with a TickmeshError.
 */
export declare function connect<S = undefined>(ticket: Ticket, options?: Options<S>): Promise<Client<S>>;
