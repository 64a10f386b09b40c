// What the page needs to draw game/arena.
export const METRE = 1024;
export const SIZE = 20 * METRE;
export const RADIUS = (METRE * 5) / 8;
export const MAX_SIDE = 40;
export const BEAM = Uint8Array.of(1);
/** Radians a millisecond, for each unit of the turning stick. */
export const TURN = (2 * Math.PI * 35) / 256 / 1000;

export const Kind = { player: 1, bullet: 2, health: 3, cloak: 4 };
export const Field = { health: 0, frags: 1, deaths: 2, cloaked: 4 };
