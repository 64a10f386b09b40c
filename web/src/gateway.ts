import { MAX_LATE, MAX_PAYLOAD, MAX_REPORTS, VERSION, WAITING } from "./config.js";
import { Estimator } from "./estimator.js";
import type { Pong, PublicSetup } from "./gen/tickmesh/v1/player_pb.js";
import { pushCapped } from "./lists.js";
import { putAction } from "./packing.js";
import { Receiver } from "./replicate.js";
import type { Session } from "./session.js";
import { Stream } from "./stream.js";
import { fromMicros, MS, SECOND, span, toMicros } from "./time.js";
import { decodeDown, decodeUpdate, encodeUp, type Up } from "./wire.js";
import type { Gateway } from "./zone.js";

/** Spaces the packets that changes make, which may come in pairs, and early acknowledgements. */
export const MIN_GAP = 8 * MS;
/** The longest time between packets, whatever the tick. Gateways keep time by them. */
export const MAX_GAP = 50 * MS;
/** How long before a tick a packet is aimed to arrive, besides the jitter. */
const MARGIN = 6 * MS;
/** How long a link counts as lossy after a ping has gone unanswered. */
const LOSSY_FOR = 60 * SECOND;
/** A new connection pings with every packet for a while, to set its clock quickly, and then now and then. */
const PING_FAST_FOR = 3 * SECOND;
const PING_EVERY = 250 * MS;
const PINGS_KEPT = 256;
/** How many packets of a large transfer make an acknowledgement due. */
const ACK_AFTER = 8;
/** Bounds the packets that a backlog of actions is spread over. */
const MAX_TRAIN = 4;
/** The most that an action takes beside its data. */
const ACTION_OVERHEAD = 14;

/** One connection to a gateway. A session has two while it moves from one to another. */
export class GatewayConn implements Gateway {
  readonly clock = new Estimator();
  readonly order: number;
  origin = 0;
  answered = false;
  refused = false;
  welcomes = 0;
  setup: PublicSetup | undefined;
  rematches: number;
  /** When the gateway was last heard, or else when the connection was opened. */
  heardAt: number;
  sentAt = -Infinity;
  #stream = new Stream();
  #entities = new Receiver();
  /** In milliseconds, for the ticks since the last ping. */
  #late: number[] = [];
  #lateTick = 0;
  #pingAt = 0;
  #pingId = 0;
  #pongId = 0;
  #pings: number[] = [];
  #unacked = 0;
  #through = 0;
  /** From when a change may go, and when a packet goes without one. */
  #changeAt = -Infinity;
  #quietUntil = -Infinity;
  #lossyUntil = -Infinity;

  constructor(
    readonly session: Session<unknown>,
    readonly since: number,
    readonly send: (payload: Uint8Array<ArrayBuffer>) => void,
  ) {
    this.order = ++session.conns;
    this.heardAt = since;
    this.setup = session.sentSetup;
    this.rematches = session.rematches;
  }

  matchTime(now: number): number {
    return this.clock.remote(now) - this.origin;
  }

  /** Notes how late a tick of the others has come, and those that it stands in for. */
  arrived(now: number, tick: number, length: number): void {
    for (let t = Math.max(this.#lateTick, tick - MAX_LATE); t++ < tick; ) {
      pushCapped(this.#late, Math.trunc(span(this.matchTime(now) - t * length) / 1000), MAX_LATE);
    }
    this.#lateTick = tick;
  }

  /** Takes a payload, which it may keep. After it has thrown, the connection is of no further use. */
  receive(now: number, payload: Uint8Array): void {
    const s = this.session;
    if (this.rematches !== s.rematches) {
      this.refused = true; // it was opened for the match before this one
      return;
    }
    const down = decodeDown(payload);
    this.heardAt = now;
    this.answered = true;
    this.#unacked++;
    if (down.pong) this.#pong(now, down.pong);
    if (down.mesh.length > 0) s.onMesh?.(now, down.mesh);
    this.#stream.add(Number(down.offset), down.data);
    while (!s.refusal) {
      const message = this.#stream.next();
      if (!message) break;
      s.update(now, this, decodeUpdate(message));
    }
    if (s.refusal || down.entities.length === 0) return;
    // The receiver must follow its sender, also while what it brings is of no use.
    const got = this.#entities.decode(down.entities);
    if (this !== s.active || down.welcomes !== this.welcomes || !s.view) return;
    if (got.result === "mismatch") s.markDesync(got.tick);
    if (got.result !== "applied") return;
    s.hashesChecked++;
    s.secret = down.secret;
    s.view.setGlobals(got.globals);
    s.view.add(now, got.tick, got.entities, down.applied);
    this.arrived(now, got.tick, s.view.config.tick);
  }

  #pong(now: number, pong: Pong): void {
    const { actions, active, epoch, visit } = this.session;
    if (pong.id === 0 || (this.#pingId - pong.id) >>> 0 >= PINGS_KEPT) return;
    const sent = this.#pings[pong.id % PINGS_KEPT];
    const arrived = fromMicros(pong.arrived);
    // Early pings come so fast that one pong may do for two.
    if (pong.id > this.#pongId + 1 && sent - this.since > 2 * PING_FAST_FOR) this.#lossyUntil = now + LOSSY_FOR;
    this.#pongId = Math.max(this.#pongId, pong.id);
    this.clock.add(sent, arrived, arrived + fromMicros(pong.held), now);
    if (this !== active) return;
    if (pong.epoch === epoch && pong.visit === visit) this.origin = fromMicros(pong.origin);
    actions.reports = actions.reports.filter((r) => r.ping === 0 || r.ping > pong.id);
  }

  /** Sends what is due, and returns when to call it again. Call it after any action too. */
  flush(now: number): number {
    if (this === this.session.active) this.session.actions.stampAll(now);
    const next = this.#due(now);
    if (now < next) return next;
    this.#transmit(now);
    return this.#due(now);
  }

  /** Whether an action has not been sent yet. */
  get #changed(): boolean {
    const { pending, confirmed } = this.session.actions;
    return pending.length > confirmed && !pending.at(-1)?.transmitted;
  }

  #due(now: number): number {
    const s = this.session;
    const { config } = s;
    const soon = this.sentAt + MIN_GAP;
    const ack = this.#unacked >= ACK_AFTER || (this.#unacked > 0 && this.#stream.ahead.length > 0);
    const due = ack ? soon : this.#quietUntil;
    if (this !== s.active || !config || (!this.#changed && this.#through > 0 && config.predicts)) return due;
    const stamp = s.stamp(now);
    if (stamp === undefined) return due;
    if (this.#changed) return Math.min(due, this.#changeAt);
    if (this.#through === 0 && stamp > 0) return soon;
    if (config.predicts) return due;
    // In lockstep everybody waits for this player's input, so a packet goes the moment that a tick is over.
    const wait = config.tickAt(this.#through) * config.tick - stamp;
    if (wait <= 0) return soon;
    return config.turns ? due : Math.min(due, Math.max(soon, now + wait));
  }

  /**
   * Times what follows a packet that has a stamp. The next tick needs a packet even without a change, and
   * that waits for the last moment from which it arrives before the zone ticks.
   */
  #aim(now: number, stamp: number): void {
    const { config } = this.session;
    if (this.#changed) this.#changeAt = Math.max(this.#changeAt, now - MIN_GAP) + MIN_GAP;
    if (!config?.predicts) return;
    // The uncertainty is half of the shortest round trip, so what the usual one adds to it is jitter.
    const uplink = Math.trunc(this.clock.rtt / 2);
    const margin = Math.min(MARGIN + Math.max(uplink - this.clock.uncertainty, 0), config.tick / 2);
    // The margin must not cost a whole tick, where a packet from the tick's very start would be in time.
    const lead = Math.min(uplink + margin, config.tickAt(uplink) * config.tick - MS);
    const beat = (config.tickAt(stamp) + 1) * config.tick - (lead % config.tick);
    // On a lossy link a change is sent twice. Most often the copy is in time for the same tick.
    const wait = this.#changed && now < this.#lossyUntil ? MIN_GAP : beat - stamp;
    this.#quietUntil = now + Math.min(Math.max(wait, MIN_GAP), MAX_GAP);
  }

  /** Sends every unconfirmed action, so that a lost packet costs no round trip. */
  #transmit(now: number): void {
    const s = this.session;
    const { pending, confirmed, first } = s.actions;
    const received = BigInt(this.#stream.received);
    let up: Up = { received, runs: this.#stream.runs(), entitiesAck: this.#entities.ack };
    up.leave = s.leaving && (s.status?.phase === WAITING || pending.length === confirmed);
    if (!this.answered) {
      const { games, zone, visit } = s;
      const [lastEvent, heard] = [s.events.last(zone), s.events.heard()];
      up.hello = { version: VERSION, session: s.id, resumed: !!s.config, lastEvent, heard, games, zone, visit };
      up.hello.extras = true;
      up.hello.setupHash = this.setup?.hash;
      const rematchWait = BigInt(toMicros((s.options.rematchWait ?? 0) * MS));
      if (rematchWait) Object.assign(up.hello, { rematchWait, nonce: s.config?.spec.nonce });
      if (s.relay) up.hello.historyFrom = s.final + 1;
    }
    // With nothing to acknowledge the payload would be empty, and no transport carries that.
    if (now - this.since < PING_FAST_FOR || now - this.#pingAt >= PING_EVERY || !received) up.ping = this.#ping(now);
    this.sentAt = now;
    this.#unacked = 0;
    this.#quietUntil = now + (!s.config || s.status?.phase === WAITING ? MAX_GAP / 2 : MAX_GAP);
    const stamp = s.stamp(now);
    if (this === s.active) {
      up.desync = s.desync;
      up.fetch = s.modules.fetch;
    }
    if (this !== s.active || stamp === undefined) {
      this.send(encodeUp(up));
      return;
    }
    this.#aim(now, stamp);
    for (let next = confirmed, train = 0; train === 0 || (next < pending.length && train < MAX_TRAIN); train++) {
      up.epoch = s.epoch;
      up.visit = s.visit;
      up.first = first + next;
      let end = next;
      for (let room = MAX_PAYLOAD - 16 - (end < pending.length ? encodeUp(up).length : 0); pending[end]; end++) {
        room -= ACTION_OVERHEAD + pending[end].data.length;
        if (room < 0) break;
      }
      this.#through = pending[end]?.sent ?? stamp;
      const packed: number[] = [];
      for (; next < end; next++) putAction(packed, pending[next], toMicros(this.#through - pending[next].sent));
      this.send(encodeUp({ ...up, actions: new Uint8Array(packed), through: BigInt(toMicros(this.#through)) }));
      up = { received };
    }
    // What did not fit goes with later packets, in no more hurry.
    for (const a of pending) a.transmitted = true;
  }

  #ping(now: number): Up["ping"] {
    const { clock, session } = this;
    const id = ++this.#pingId;
    this.#pings[id % PINGS_KEPT] = now;
    this.#pingAt = now;
    const timed = this === session.active && clock.ready;
    const reports = timed ? session.actions.reports.slice(0, MAX_REPORTS) : [];
    for (const r of reports) r.ping ||= id;
    return {
      id,
      rtt: span(clock.rtt),
      uncertainty: span(clock.uncertainty),
      synchronized: clock.settled && !session.modules.awaited,
      spares: session.spares.length,
      seqs: reports.map((r) => r.seq),
      took: reports.map((r) => span(r.took)),
      ages: reports.map((r) => span(now - r.issued)),
      now: BigInt(reports.length > 0 ? toMicros(clock.remote(now)) : 0),
      ...(timed && {
        late: this.#late.splice(0),
        lateTick: this.#lateTick,
        viewDelay: span(session.view?.scene.delay ?? 0),
      }),
    };
  }
}
