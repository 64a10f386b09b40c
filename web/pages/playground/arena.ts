/** What the page needs of game/arena. A test holds `move` to the Go original, bit for bit. */
import { type Controls, cos, type Move, sin } from "../../src/index.js";
import { clamp } from "../../src/time.js";

export const METRE = 1024;
export const SIZE = 20 * METRE;
export const RADIUS = (METRE * 5) / 8;
export const MAX_SIDE = 40;
export const BEAM = Uint8Array.of(1);
/** Radians a millisecond, for each unit of the turning stick. */
export const TURN = (2 * Math.PI * 35) / 256 / 1000;

export const Kind = { player: 1, bullet: 2, health: 3, cloak: 4 };
export const Field = { health: 0, frags: 1, deaths: 2, cloaked: 4 };

// The products need 64 bits, which a number does not have.
const ONE = 1n << 16n;
export const SECOND = 1_000_000_000n;
const INERTIA = 150_000_000n;

/** A signed byte of the controls' data. */
export const stick = ({ data }: Controls, i: number, limit: number) =>
  BigInt(clamp(((data[i] ?? 0) << 24) >> 24, -limit, limit));

export const move: Move = (ship, controls, tick) => {
  if (ship.fields[Field.health] <= 0) return;
  const t = BigInt(Math.round(clamp(tick, 1, 1000) * 1e6));
  const speed = (((BigInt(6 * METRE) * ONE) / 50n) * t) / SECOND;
  const rate = (256n * 35n * ONE * t) / SECOND;
  const grip = BigInt(Math.min(Number(ONE), Number((2n * t * ONE) / (2n * INERTIA + t))));
  const [forward, side] = [stick(controls, 0, 50), stick(controls, 1, MAX_SIDE)];
  ship.angle = (ship.angle + Number((stick(controls, 2, 128) * rate) / ONE)) & 0xffff;
  const [s, c] = [BigInt(sin(ship.angle)), BigInt(cos(ship.angle))];

  const slide = (axis: "x" | "y", push: bigint) => {
    const want = (push * speed + (ONE * ONE) / 2n) >> 32n;
    const change = (want - BigInt(ship.vel[axis])) * grip;
    const next = clamp(
      ship.pos[axis] + ship.vel[axis] + Number((change > 0n ? change + ONE - 1n : change) >> 16n),
      0,
      SIZE,
    );
    ship.vel[axis] = next - ship.pos[axis];
    ship.pos[axis] = next;
  };
  slide("x", forward * c + side * s);
  slide("y", forward * s - side * c);
};
