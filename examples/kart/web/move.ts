import type { Move } from "tickmesh";

const [EDGE, TOP, ITEM, TURBO] = [3000, 20, 0, 1];
const clamp = (n: number, limit: number) => Math.min(Math.max(n, -limit), limit);

/** The rules' `move`, so that the player's own kart answers at once. */
export const move: Move = (kart, { buttons, data }, tick) => {
  const ms = Math.floor(tick);
  const [throttle = 0, steering = 0] = new Int8Array(data);
  const goal = throttle > 0 ? TOP * ms : 0;
  kart.vel.x += clamp(goal - kart.vel.x, Math.max(Math.floor((ms * ms) / 40), 1));
  if (buttons & 1 && kart.fields[ITEM] === TURBO) [kart.vel.x, kart.fields[ITEM]] = [2 * TOP * ms, 0];
  kart.pos.x += kart.vel.x;
  kart.pos.y = clamp(kart.pos.y + clamp(steering, 1) * 5 * ms, EDGE);
};
