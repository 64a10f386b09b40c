import { type Drawn, NOBODY } from "../game.js";
import * as fields from "../gen/fields.js";
import type { Direct } from "../gen/tickmesh/v1/mesh_pb.js";
import type { Internals } from "../internals.js";
import { avatarOf, distance, ORIGIN } from "../pose.js";
import type { SessionMesh } from "../session-mesh.js";
import { MS, SECOND } from "../time.js";
import type { MeshInfo, MeshOptions } from "./api.js";
import { positionOf } from "./avatar.js";
import type { Call, Channel } from "./channel.js";
import { type KnownMate, live, type MateConn, MateConns, SEEK_EVERY, VERSION } from "./conns.js";
import { MateInputs } from "./inputs.js";

/** The time between messages to a mate. A new action shortens it. */
const PERIOD = 50 * MS;
const MIN_GAP = 8 * MS;
const MAX_MESSAGE = 1100;
/** Messages a second from one mate, and at once. */
const RATE = 200;
const MAX_NEAR = 32;
/** How much faster a mate may claim to be than any avatar that the zone has shown. */
const HEADROOM = 1.5;

/** One player's mesh, as Go's package mates. Nothing depends on it: the cluster brings the same, later. */
export class Mates extends MateInputs implements SessionMesh {
  readonly #links: MateConns;
  readonly #stats = { sent: 0, received: 0, positions: 0, inputs: 0, implausible: 0 };
  #visit = 0;
  #rematches = 0;
  #soughtAt = -Infinity;
  #sentAt = -Infinity;
  #dueAt = -Infinity;
  #news = "";
  #fastest = 0;

  constructor(internals: Internals, options: MeshOptions, open: (stun: string[], call: Call) => Channel) {
    super(internals);
    this.#links = new MateConns(internals, options, open, this.#receive.bind(this));
    internals.session.mesh = this;
    internals.session.onMesh = (now, message) => this.#links.fromNode(now, message);
  }

  close(now: number): void {
    const { session } = this.internals;
    if (session.mesh !== this) return;
    for (const o of this.#links.linked) this.#links.hangUp(now, o);
    this.#links.mates.clear();
    session.mesh = session.onMesh = undefined;
  }

  info(now: number): MeshInfo {
    const mates = [...this.#links.mates].map(([visitor, o]) => {
      return { player: o.entry.player, visitor, seat: this.#seatOf(o), direct: live(o.link, now) };
    });
    return { mates: mates.sort((a, b) => a.visitor - b.visitor), ...this.#stats };
  }

  #seatOf({ entry, ownVisit }: KnownMate): number {
    return entry.here && ownVisit === this.internals.session.visit ? entry.seat : NOBODY;
  }

  step(now: number): number {
    const { session } = this.internals;
    if (session.rematches !== this.#rematches) {
      // Visits count from zero again.
      for (const o of this.#links.mates.values()) {
        Object.assign(o, { entry: { ...o.entry, here: false, visit: 0 }, ownVisit: 0 });
      }
      this.#rematches = session.rematches;
    }
    if (session.visit !== this.#visit) this.#soughtAt -= (SEEK_EVERY * 3) / 4; // seats are others now
    this.#visit = session.visit;
    if (now - this.#soughtAt >= SEEK_EVERY) this.#seek(now);
    this.#links.maintain(now);
    const news = this.news(now);
    if (news !== this.#news) this.#dueAt = Math.min(this.#dueAt, this.#sentAt + MIN_GAP);
    this.#news = news;
    if (now >= this.#dueAt) this.#broadcast(now);
    return this.#dueAt;
  }

  #seek(now: number): void {
    const { view, seat } = this.internals.session;
    const newest = view?.newest ?? [];
    const here = newest.find((e) => avatarOf(e, seat))?.pos ?? ORIGIN;
    const others = newest.filter((e) => avatarOf(e, e.owner) && e.owner !== seat);
    others.sort((a, b) => distance(here, a.pos) - distance(here, b.pos));
    const near = others.slice(0, MAX_NEAR).map((e) => e.owner);
    this.#soughtAt = now;
    this.#links.send({ seek: { near, linked: this.#links.linked.map((o) => o.entry.visitor) } });
  }

  #broadcast(now: number): void {
    const { session, encode } = this.internals;
    this.#sentAt = now;
    this.#dueAt = Math.max(this.#dueAt, now - MIN_GAP) + PERIOD;
    for (const o of this.#links.mates.values()) o.avatar.watch(now, session.view?.newest ?? []);
    let position: ReturnType<typeof positionOf>;
    for (const o of this.#links.linked) {
      const l = o.link;
      if (!l?.connecting) continue;
      try {
        position ??= positionOf(session, now);
      } catch {
        // The game's `move` has thrown, which the next view() reports.
      }
      const inputs = this.#seatOf(o) === NOBODY || !live(l, now) ? undefined : this.share(now, l.last?.inputs);
      const at = Math.floor((now - l.since) / MS);
      const message = encode(fields.Direct, { version: VERSION, at, visit: session.visit, position, inputs });
      if (l.last) this.#stats.sent += message.length;
      l.channel.send(message);
    }
  }

  #receive(now: number, o: KnownMate, l: MateConn, message: Uint8Array): void {
    l.excess = Math.max(l.excess - ((now - l.chargedAt) * RATE) / SECOND, 0);
    l.chargedAt = now;
    if (l.excess + 1 > RATE) return;
    l.excess++;
    if (message.length > MAX_MESSAGE) return;
    try {
      const d = this.internals.decode(fields.Direct, message) as unknown as Direct;
      if (d.version !== VERSION || d.at <= (l.last?.at ?? -1)) return;
      // The offset creeps up, to follow a path that has become longer and a clock that is slow.
      const offset = Math.min(l.offset + (now - l.heardAt) / 20, now - d.at * MS);
      Object.assign(l, { offset, heardAt: now, last: d });
      this.#stats.received += message.length;
      // A mate may have changed zones before the node has said so.
      const seat = d.visit === o.entry.visit ? this.#seatOf(o) : NOBODY;
      if (d.inputs && seat !== NOBODY && this.take(seat, d.inputs)) this.#stats.inputs++;
      const placed =
        d.position && o.avatar.place(this.internals.session, now, seat, d.position, offset + d.at * MS, this.#speed());
      if (placed !== undefined) this.#stats[placed ? "positions" : "implausible"]++;
    } catch {
      // A malformed message is as good as lost.
    }
  }

  #speed(): number {
    const { view } = this.internals.session;
    for (const e of view?.newest ?? []) {
      if (view && e.avatar)
        this.#fastest = Math.max(this.#fastest, (distance(e.vel, ORIGIN) * SECOND) / view.config.tick);
    }
    return this.#links.options.speed || this.#fastest * HEADROOM;
  }

  draw(now: number, view: Drawn[]): void {
    for (const o of this.#links.mates.values()) o.avatar.draw(now, view);
  }
}
