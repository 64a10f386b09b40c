import * as fields from "../gen/fields.js";
import type { Direct, Mate as Entry, MeshDown, Signal } from "../gen/tickmesh/v1/mesh_pb.js";
import type { Internals } from "../internals.js";
import { SECOND } from "../time.js";
import type { MeshOptions } from "./api.js";
import { RemoteAvatar } from "./avatar.js";
import type { Call, Channel, Endpoint } from "./channel.js";

export const VERSION = 1;
export const SEEK_EVERY = SECOND;
const MAX_LINKS = 8;
/** How many mates the node lists besides the linked ones. */
const PREFERRED = 12;
const MAX_KNOWN = 128;
const UNRANKED = 1 << 16;
const OFFER_EVERY = SECOND / 2;
/** How long a call may take, and a link go unheard. Only messages show that a path works. */
const CONNECT_WITHIN = 10 * SECOND;
const SILENCE = 3 * SECOND;
/** How long a link is safe from giving way to a better one. */
const SETTLE_FOR = 5 * SECOND;
/** How long the node may leave a mate out of its answers. */
const FORGET_AFTER = 4 * SECOND;

/** One call to or from a mate, and then the connection that it makes. */
export interface MateConn {
  call: number;
  caller: boolean;
  channel: Channel;
  since: number;
  local?: Endpoint;
  offerAt: number;
  /** Whether each end's endpoint is known. */
  connecting: boolean;
  last?: Direct;
  heardAt: number;
  /** The local time at which the mate's clock for this link was zero, by its quickest message. */
  offset: number;
  /** Messages of any kind beyond the rate, as of the last one. */
  excess: number;
  chargedAt: number;
}

export interface KnownMate {
  entry: Entry;
  /** The player's own visit, for which `entry.here` holds. */
  ownVisit: number;
  rank: number;
  listedAt: number;
  refused: boolean;
  failures: number;
  retryAt: number;
  avatar: RemoteAvatar;
  calledAt?: number;
  link?: MateConn;
}

export const live = (link: MateConn | undefined, now: number) => !!link && now - link.heardAt < SECOND;

/** Decides whom to link with, and makes and ends the calls. */
export class MateConns {
  readonly mates = new Map<number, KnownMate>();
  #stun: string[] = [];
  #listedAt = -Infinity;
  #calls = crypto.getRandomValues(new Uint32Array(1))[0];

  constructor(
    readonly internals: Internals,
    readonly options: MeshOptions,
    readonly open: (stun: string[], call: Call) => Channel,
    readonly receive: (now: number, mate: KnownMate, link: MateConn, message: Uint8Array) => void,
  ) {}

  get linked(): KnownMate[] {
    return [...this.mates.values()].filter((o) => o.link);
  }

  send(up: object): void {
    const { session, encode, encodeUp } = this.internals;
    const mesh = encode(fields.MeshUp, { version: VERSION, ...up });
    session.active?.send(encodeUp({ mesh }));
  }

  #signal(o: KnownMate, call: number, rest?: { offer?: Endpoint; answer?: Endpoint }): void {
    this.send({ signal: { to: o.entry.visitor, call, ...rest } });
  }

  /** Takes a Down.mesh. */
  fromNode(now: number, message: Uint8Array): void {
    const down = this.internals.decode(fields.MeshDown, message) as unknown as MeshDown;
    if (down.version !== VERSION) return;
    if (!down.signal) {
      // Nobody is missed for the time in which the node was not heard.
      for (const o of now - this.#listedAt > FORGET_AFTER / 2 ? this.mates.values() : []) {
        o.listedAt = Math.max(o.listedAt, now - FORGET_AFTER / 4);
      }
      this.#stun = down.stun;
      this.#listedAt = now;
    }
    for (const entry of down.mates) {
      let o = this.mates.get(entry.visitor);
      if (!o) {
        if (this.mates.size === MAX_KNOWN) continue;
        const refused = !this.#accepts(entry.player);
        const avatar = new RemoteAvatar();
        o = { entry, ownVisit: 0, rank: UNRANKED, listedAt: now, refused, failures: 0, retryAt: now, avatar };
        this.mates.set(entry.visitor, o);
      }
      if (entry.visit >= o.entry.visit && down.visit >= o.ownVisit) Object.assign(o, { entry, ownVisit: down.visit });
      if (entry.rank > 0) Object.assign(o, { rank: entry.rank, listedAt: now });
      if (down.signal) this.#signalled(now, o, down.signal);
    }
  }

  /** What `accept` throws is thrown again later, like any listener's, or the gateway would get the blame. */
  #accepts(player: string): boolean {
    try {
      return this.options.accept?.(player) ?? true;
    } catch (error) {
      queueMicrotask(() => {
        throw error;
      });
      return false;
    }
  }

  #signalled(now: number, o: KnownMate, { call, offer, answer }: Signal): void {
    const l = o.link;
    if (l?.call === call && offer) {
      if (l.local && !l.caller) this.#signal(o, call, { answer: l.local });
    } else if (l?.call === call) {
      if (!answer) this.#drop(now, o);
      else if (l.local && !l.connecting) {
        l.connecting = true;
        l.channel.connect(answer);
      }
    } else if (offer && this.#stun.length > 0 && !live(l, now)) {
      // When two call each other, the lower visitor's call stands.
      if (l?.caller && !l.last && this.internals.session.visitor < o.entry.visitor) return;
      // Each call costs sockets and a key, so a mate gets one a second. An honest one repeats its offer.
      if (now - (o.calledAt ?? -Infinity) < SECOND) return;
      o.calledAt = now;
      l?.channel.close();
      o.link = undefined;
      if (o.refused || !this.#makeRoom(now, o)) this.#signal(o, call);
      else this.#open(now, o, call, offer);
    }
  }

  #open(now: number, o: KnownMate, call: number, offer?: Endpoint): void {
    const { clock, step } = this.internals;
    const channel = this.open(this.#stun, {
      offer,
      gathered: (local) => {
        if (o.link !== link) return;
        link.local = local;
        if (!local) this.hangUp(clock(), o);
        else if (offer) this.#signal(o, call, { answer: local });
        step();
      },
      receive: (message) => o.link === link && this.receive(clock(), o, link, message),
    });
    const times = { since: now, offerAt: now, chargedAt: now, heardAt: -Infinity, offset: Infinity };
    const link: MateConn = { call, channel, caller: !offer, connecting: !!offer, excess: 0, ...times };
    o.link = link;
  }

  hangUp(now: number, o: KnownMate): void {
    if (o.link) this.#signal(o, o.link.call);
    this.#drop(now, o);
  }

  /** The mate is left alone for two seconds, and twice as long after each further failure. */
  #drop(now: number, o: KnownMate): void {
    if (o.link?.last) o.failures = 0;
    o.link?.channel.close();
    o.link = undefined;
    o.retryAt = now + Math.min(2 ** ++o.failures, 64) * SECOND;
  }

  /** A mate's rank, if it is from the node's last answer. */
  #current(o: KnownMate): number {
    return this.#listedAt - o.listedAt > SEEK_EVERY / 2 ? UNRANKED : o.rank;
  }

  /** One of the best mates takes the place of one that is no longer among the preferred. */
  #makeRoom(now: number, o: KnownMate): boolean {
    const { linked } = this;
    if (linked.length < MAX_LINKS) return true;
    const spare = linked.filter((x) => x.rank > PREFERRED && now - (x.link?.since ?? now) >= SETTLE_FOR);
    const [worst] = spare.sort((a, b) => b.rank - a.rank);
    if (!worst || this.#current(o) > MAX_LINKS) return false;
    this.hangUp(now, worst);
    return true;
  }

  /** Ends the links that do not work, repeats offers, and calls the best mate who has no link. */
  maintain(now: number): void {
    let best: KnownMate | undefined;
    for (const [visitor, o] of this.mates) {
      const l = o.link;
      const gone = this.#listedAt - o.listedAt >= FORGET_AFTER;
      if (gone) this.mates.delete(visitor);
      if (!l) {
        const free = !o.refused && now >= o.retryAt && this.#current(o) <= PREFERRED;
        if (free && o.rank < (best?.rank ?? UNRANKED)) best = o;
      } else if (gone || (l.last ? now - l.heardAt >= SILENCE : now - l.since >= CONNECT_WITHIN)) this.hangUp(now, o);
      else if (l.local && !l.connecting && now >= l.offerAt) {
        l.offerAt = now + OFFER_EVERY;
        this.#signal(o, l.call, { offer: l.local });
      }
    }
    if (best && now - this.#listedAt < 2 * SEEK_EVERY && this.#makeRoom(now, best)) {
      this.#open(now, best, ++this.#calls >>> 0);
    }
  }
}
