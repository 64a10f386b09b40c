import { MAX_PAYLOAD, MAX_REPORTS, VERSION, WAITING } from "./config.js";
import { Estimator } from "./estimator.js";
import type { Pong } from "./gen/tickmesh/v1/player_pb.js";
import { putAction } from "./packing.js";
import { Receiver } from "./replicate.js";
import type { Session } from "./session.js";
import { Stream } from "./stream.js";
import { fromMicros, MS, SECOND, span, toMicros } from "./time.js";
import { decodeDown, decodeUpdate, encodeUp, type Up } from "./wire.js";

/** Limits how often a change makes a packet. */
export const MIN_GAP = 8 * MS;
/** The longest time between packets, whatever the tick. Gateways keep time by them. */
export const MAX_GAP = 50 * MS;
/** A new link pings with every packet for a while, to set its clock quickly, and then now and then. */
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
export class Link {
  readonly clock = new Estimator();
  readonly order: number;
  /** When match time is zero, on the gateway's clock. */
  origin = 0;
  answered = false;
  refused = false;
  welcomes = 0;
  /** When the gateway was last heard, or else when the link was opened. */
  heardAt: number;
  sentAt = -Infinity;
  #stream = new Stream();
  #entities = new Receiver();
  #pingAt = 0;
  #pingId = 0;
  #pings: number[] = [];
  #unacked = 0;
  #through = 0;

  constructor(
    readonly session: Session<unknown>,
    readonly since: number,
    readonly send: (payload: Uint8Array<ArrayBuffer>) => void,
  ) {
    this.order = ++session.links;
    this.heardAt = since;
  }

  matchTime(now: number): number {
    return this.clock.remote(now) - this.origin;
  }

  /** Takes a payload, which it may keep. After it has thrown, the link is of no further use. */
  receive(now: number, payload: Uint8Array): void {
    const s = this.session;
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
    if (this !== s.active || down.welcomes !== this.welcomes || !s.picture) return;
    if (got.result === "mismatch") s.spoil(got.tick);
    if (got.result !== "applied") return;
    s.hashesChecked++;
    s.picture.add(now, got.tick, got.entities, down.applied);
  }

  #pong(now: number, pong: Pong): void {
    const { actions, active, epoch, visit } = this.session;
    if (pong.id === 0 || (this.#pingId - pong.id) >>> 0 >= PINGS_KEPT) return;
    const arrived = fromMicros(pong.arrived);
    this.clock.add(this.#pings[pong.id % PINGS_KEPT], arrived, arrived + fromMicros(pong.held), now);
    if (this !== active) return;
    if (pong.epoch === epoch && pong.visit === visit) this.origin = fromMicros(pong.origin);
    actions.reports = actions.reports.filter((r) => r.ping === 0 || r.ping > pong.id);
  }

  /** Sends what is due, and returns when to call it again. Call it after any action too. */
  flush(now: number): number {
    if (this === this.session.active) this.session.actions.stampAll(now);
    if (now >= this.#due(now)) this.#transmit(now);
    return this.#due(now);
  }

  #due(now: number): number {
    const s = this.session;
    const { config, actions } = s;
    const soon = this.sentAt + MIN_GAP;
    const due = this.sentAt + (!config || s.status?.phase === WAITING ? MAX_GAP / 2 : Math.min(config.tick, MAX_GAP));
    if (this.#unacked >= ACK_AFTER || (this.#unacked > 0 && this.#stream.ahead.length > 0)) return soon;
    const stamp = s.stamp(now);
    if (this !== s.active || stamp === undefined || !config) return due;
    const unsent = actions.pending.length > actions.confirmed && !actions.pending.at(-1)?.transmitted;
    if (unsent || (this.#through === 0 && stamp > 0)) return soon;
    if (config.predicts) return due;
    // In lockstep everybody waits for the consent, so it goes the moment that a tick is over.
    const wait = config.tickAt(this.#through) * config.tick - stamp;
    if (wait <= 0) return soon;
    return config.turns ? due : Math.max(soon, Math.min(now + wait, this.sentAt + MAX_GAP));
  }

  /** Sends every unconfirmed action, so that a lost packet costs no round trip. */
  #transmit(now: number): void {
    const s = this.session;
    const { pending, confirmed, first } = s.actions;
    const received = BigInt(this.#stream.received);
    let up: Up = { received, runs: this.#stream.runs(), entitiesAck: this.#entities.ack };
    up.leave = s.leaving && (s.status?.phase === WAITING || pending.length === confirmed);
    if (!this.answered) {
      const { lastEvent, games, zone, visit } = s;
      up.hello = { version: VERSION, session: s.id, resumed: !!s.config, lastEvent, games, zone, visit };
    }
    // With nothing to acknowledge the payload would be empty, and no transport carries that.
    if (now - this.since < PING_FAST_FOR || now - this.#pingAt >= PING_EVERY || !received) up.ping = this.#ping(now);
    this.sentAt = now;
    this.#unacked = 0;
    const stamp = s.stamp(now);
    if (this === s.active) up.desync = s.desync;
    if (this !== s.active || stamp === undefined) {
      this.send(encodeUp(up));
      return;
    }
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
    const reports = this === session.active && clock.ready ? session.actions.reports.slice(0, MAX_REPORTS) : [];
    for (const r of reports) r.ping ||= id;
    return {
      id,
      rtt: span(clock.rtt),
      uncertainty: span(clock.uncertainty),
      synchronized: clock.settled,
      spares: session.spares.length,
      seqs: reports.map((r) => r.seq),
      took: reports.map((r) => span(r.took)),
      ages: reports.map((r) => span(now - r.issued)),
      now: BigInt(reports.length > 0 ? toMicros(clock.remote(now)) : 0),
    };
  }
}
