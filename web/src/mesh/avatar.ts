import { RUNNING } from "../config.js";
import { type Drawn, type Entity, NOBODY, type Vec } from "../game.js";
import type { Position } from "../gen/tickmesh/v1/mesh_pb.js";
import { avatarOf, distance, ORIGIN, plus, RADIANS, wrap } from "../pose.js";
import type { Session } from "../session.js";
import { clamp, MS, SECOND } from "../time.js";

/** How long a position is drawn from. After that the zone's state takes over. */
const FRESH_FOR = 250 * MS;
/** How long an avatar may be out of sight, as it is while it crosses a border. */
const LOST_AFTER = SECOND;
/** Added to the time by which the zone's entities are behind, for a mate's uplink. */
const MARGIN = 150 * MS;
/** The time constants of a correction: between two positions, and between the mate's position and the zone's. */
const FADES = [33 * MS, 120 * MS];

/** A position that has been found plausible. */
interface ReportedPose {
  pos: Vec;
  velocity: Vec;
  angle: number;
  teleports: number;
  at: number;
}

export function positionOf(session: Session<unknown>, now: number): Omit<Position, "$typeName"> | undefined {
  const { view, secret } = session;
  if (secret) return undefined;
  const [e, next] = [view?.avatar(now, 0), view?.avatar(now, 1)];
  if (!view || !e || !next || session.replica) return undefined;
  const v = plus(ORIGIN, plus(next, e, -1), SECOND / view.config.tick);
  const [x, y, z, vx, vy, vz] = [e.x, e.y, e.z, v.x, v.y, v.z].map((n) => Math.round(n) | 0);
  const angle = Math.round(e.angle / RADIANS) & 0xffff;
  return { entity: e.state.id, teleports: e.state.teleports, x, y, z, vx, vy, vz, angle };
}

/** How a mate's avatar is drawn. */
export class RemoteAvatar {
  #entity: number | undefined;
  #reported: ReportedPose | undefined;
  /** When the zone last showed the entity. */
  #seenAt = 0;
  /** What the last view was drawn from, if not the zone's state, and how far from that. */
  #basis: ReportedPose | undefined;
  #offsets = FADES.map(() => ({ by: ORIGIN, turn: 0 }));
  #drawnAt = 0;
  #teleports = 0;

  /**
   * Judges a position by the zone's newest entities. It must be of the mate's own avatar, in the same
   * life, and within reach of where the zone has that. There is no verdict on what cannot be seen.
   */
  place(s: Session<unknown>, now: number, seat: number, p: Position, at: number, speed: number): boolean | undefined {
    const { view, status } = s;
    const time = s.time(now);
    const e = view?.newest.find((e) => e.id === p.entity);
    if (!view || !e || time === undefined || status?.phase !== RUNNING) return undefined;
    if (seat === NOBODY && !this.#reported) return undefined;
    // Seen from the next zone an avatar has no owner, so there a mate can move only the one that it has had here.
    const own = avatarOf(e, seat) || (e.id === this.#entity && e.owner === NOBODY);
    const { tick } = view.config;
    const behind = clamp(time + ((status.pace?.delay ?? 0) - view.newestTick) * tick, 0, SECOND);
    const reach = (speed * (behind + tick + MARGIN)) / SECOND + 2 * (s.tolerance + 1);
    if (!own || avatarOf(e, s.seat) || p.teleports !== e.teleports || distance(p, e.pos) > reach) return false;
    const claimed = { x: p.vx, y: p.vy, z: p.vz };
    const velocity = plus(ORIGIN, claimed, Math.min(speed / distance(claimed, ORIGIN) || 0, 1));
    if (this.#entity !== e.id) this.#teleports = -1;
    this.#entity = e.id;
    this.#seenAt = now;
    this.#reported = { pos: p, velocity, angle: wrap(p.angle * RADIANS), teleports: e.teleports, at };
    return true;
  }

  /** Forgets an avatar that the zone no longer shows, as its ID may come to be another entity's. */
  watch(now: number, newest: Entity[]): void {
    if (!this.#reported || newest.length === 0) return;
    if (newest.some((e) => e.id === this.#entity)) this.#seenAt = now;
    else if (now - this.#seenAt >= LOST_AFTER) this.#entity = this.#reported = this.#basis = undefined;
  }

  /** Moves the avatar to where the mate says that it is. All else about it stays the zone's. */
  draw(now: number, view: Drawn[]): void {
    const reported = this.#reported;
    const e = reported && view.find((e) => e.state.id === this.#entity);
    if (!reported || !e) return;
    const pose = (c?: ReportedPose) =>
      c ? { ...plus(c.pos, c.velocity, clamp(now - c.at, 0, FRESH_FOR) / SECOND), angle: c.angle } : { ...e };
    const basis = now - reported.at < FRESH_FOR && reported.teleports === e.state.teleports ? reported : undefined;
    const [from, to] = [pose(this.#basis), pose(basis)];
    const elapsed = Math.max(now - this.#drawnAt, 0);
    const jumps = e.state.teleports !== this.#teleports || (this.#basis && elapsed > FRESH_FOR);
    Object.assign(e, to);
    for (const [i, offset] of this.#offsets.entries()) {
      const left = jumps ? 0 : Math.exp(-elapsed / FADES[i]);
      const moved = !jumps && i === (basis && this.#basis ? 0 : 1) ? 1 : 0;
      offset.by = plus(plus(ORIGIN, offset.by, left), plus(from, to, -1), moved);
      offset.turn = wrap(offset.turn * left + (from.angle - to.angle) * moved);
      Object.assign(e, plus(e, offset.by, 1), { angle: wrap(e.angle + offset.turn) });
    }
    this.#basis = basis;
    this.#drawnAt = now;
    this.#teleports = e.state.teleports;
  }
}
