/** What the page needs of game/arena. A test holds `move` to the Go original, bit for bit. */
import type { Move } from "../../src/game.js";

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
const SECOND = 1_000_000_000n;
const INERTIA = 150_000_000n;
const QUARTER = 1 << 14;

export const clamp = (n: number, low: number, high: number) => Math.min(Math.max(n, low), high);

/** `game.Angle.Sin`, for an angle from 0 to 65535. */
export function sin(angle: number) {
  const half = angle % (2 * QUARTER);
  const x = BigInt(Math.min(half, 2 * QUARTER - half)) << 16n;
  const xx = (x * x) >> 30n;
  let y = 85291978n - ((4652626n * xx) >> 30n);
  y = 693522166n - ((y * xx) >> 30n);
  y = 1686624005n - ((y * xx) >> 30n);
  const size = (((y * x) >> 30n) + (1n << 13n)) >> 14n;
  return angle >= 2 * QUARTER ? -size : size;
}

export const move: Move = (ship, controls, tick) => {
  if (ship.fields[Field.health] <= 0) return;
  const t = BigInt(Math.round(clamp(tick, 1, 1000) * 1e6));
  const speed = (((BigInt(6 * METRE) * ONE) / 50n) * t) / SECOND;
  const rate = (256n * 35n * ONE * t) / SECOND;
  const grip = BigInt(Math.min(Number(ONE), Number((2n * t * ONE) / (2n * INERTIA + t))));
  const stick = (i: number, limit: number) => BigInt(clamp(((controls.data[i] ?? 0) << 24) >> 24, -limit, limit));
  const [forward, side] = [stick(0, 50), stick(1, MAX_SIDE)];
  ship.angle = (ship.angle + Number((stick(2, 128) * rate) / ONE)) & 0xffff;
  const [s, c] = [sin(ship.angle), sin((ship.angle + QUARTER) & 0xffff)];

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
