/** What the page needs of game/plaza. A test holds `move` and the distances to the Go original. */
import { cos, type Move, sin } from "../../src/index.js";
import { METRE, SECOND, stick } from "./arena.js";

export const NEAR = 8 * METRE;
export const FAR = 20 * METRE;
export const BAG = 8;
export const GIVE = Uint8Array.of(1);
export const DUEL = Uint8Array.of(2);

export const Kind = { player: 1, item: 2 };
export const Field = { team: 0, items: 1, edge: 2 };

export const move: Move = (walker, controls, tick) => {
  const t = BigInt(Math.round(tick * 1e6));
  const [forward, side] = [stick(controls, 0, 50), stick(controls, 1, 50)];
  let angle = (walker.angle + Number((stick(controls, 2, 128) * 256n * 35n * t) / SECOND)) & 0xffff;
  const [s, c] = [BigInt(sin(angle)), BigInt(cos(angle))];
  const stride = (BigInt(6 * METRE) * t) / SECOND;

  /** One who runs into a wall turns away from it. */
  const walk = (axis: "x" | "y", push: bigint, mirror: number) => {
    walker.vel[axis] = Number((push * stride) / (50n << 16n));
    const next = walker.pos[axis] + walker.vel[axis];
    if (next >= 0 && next < walker.fields[Field.edge]) walker.pos[axis] = next;
    else [walker.vel[axis], angle] = [0, (mirror - angle) & 0xffff];
  };
  walk("x", forward * c + side * s, 0x8000);
  walk("y", forward * s - side * c, 0);
  walker.angle = angle;
};
