// What the page needs to draw game/plaza. A test holds the distances to the Go original.
import { METRE } from "./arena.js";

export const NEAR = 8 * METRE;
export const FAR = 20 * METRE;
export const BAG = 8;
export const GIVE = Uint8Array.of(1);
export const DUEL = Uint8Array.of(2);

export const Kind = { player: 1, item: 2 };
export const Field = { team: 0, items: 1, edge: 2 };
