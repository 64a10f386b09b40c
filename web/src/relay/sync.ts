import type { Actions } from "../actions.js";
import { NONE } from "../bytes.js";
import type { Config } from "../config.js";
import { type Game, NOBODY } from "../game.js";
import { COMMAND, entry } from "../packing.js";
import { fromMicros, MS, SECOND } from "../time.js";
import type { World } from "../world.js";
import type { ZoneState } from "../zone.js";
import { BLANK, isMessage, type Message, packMessage, parseMessage, stateHash } from "./messages.js";
import { Votes } from "./votes.js";
import type { SealedTick } from "./world.js";

const CHUNK = 900;
/** Bytes a second: half of what a gateway admits. */
const RATE = 8000;
/** Of copies for spectators, on average. */
const SHARE_RATE = 1000;
/** Actions go in order, so more messages than this on their way would hold the controls up. */
const IN_FLIGHT = 2;

/** This client's copy of the game. */
export interface SealedState {
  /** How many ticks of the state rest on a guess. Above 0, the state is good only for drawing. */
  missing: number;
  /** Encodes the sealed state. */
  save(): Uint8Array;
  /** Saves the sealed state, as one to go back to. */
  checkpoint(tick: number): Uint8Array;
  /** Takes another player's state at a tick, and runs it up to the sealed one. It reports whether that worked. */
  adopt(tick: number, bytes: Uint8Array): boolean;
  /** The zone's hash at a sealed tick that the log still has. */
  hashAt(tick: number): number | undefined;
}

/** A state on its way. `offset` is how much of it has gone, or come. */
interface Transfer {
  tick: number;
  zone: number;
  hash: number;
  bytes: Uint8Array;
  offset: number;
}

/**
 * Keeps the players' copies of the game alike: it gets the state to those who lack it, or who have
 * lost a vote. It hears only sealed ticks, and keeps time by them.
 */
export class StateSync {
  compared = 0;
  readonly #every: number;
  readonly #share: number;
  /** How many ticks an answer may take. */
  readonly #patience: number;
  #now = 0;
  /** Each player's `missing`, by its last message. */
  #heard = new Map<number, number>();
  readonly #votes = new Votes();

  #outgoing: Transfer | undefined;
  #wanted = false;
  #credit = 0;
  #shareAt = 0;

  /** By sender. */
  #incoming = new Map<number, Transfer>();
  #askAt = 0;
  #asks = 0;
  /** When this client's first question was sealed. */
  #askedAt = Infinity;
  /** The players whose state this client has lost a vote with. */
  #wrong: number[] = [];

  constructor(
    readonly replica: SealedState,
    readonly zone: ZoneState,
    readonly actions: Actions,
    readonly config: Config,
    game: Game<unknown>,
  ) {
    const ticks = (ms: number) => (config.turns ? Math.sign(ms) : config.ticks(ms * MS));
    this.#every = Math.max(ticks(game.hashEvery ?? 1000), 1);
    this.#share = ticks(game.shareEvery ?? 5000);
    this.#patience = config.turns ? 3 : config.ticks(SECOND + fromMicros(config.spec.playout)) + config.horizon + 2;
  }

  /** The ticks after `cut` were not this client's to see. */
  welcomed(cut: number): void {
    this.#votes.forget(cut);
    if (cut >= 0) this.#wanted ||= this.#outgoing !== undefined;
    else this.#heard.clear();
    this.#outgoing = undefined;
    this.#shareAt = 0;
    this.#beginAsking([]);
  }

  /** The oldest tick that a state may yet arrive for. */
  needs(sealed: number): number {
    return Math.min(sealed - 4 * this.#patience, ...Array.from(this.#incoming.values(), (t) => t.tick));
  }

  sealed(now: number, record: SealedTick, world: World): void {
    const { replica } = this;
    const { tick } = record;
    this.#now = now;
    for (const seat of record.leaves) {
      this.#heard.delete(seat);
      this.#incoming.delete(seat);
    }
    let asked = false;
    for (const command of record.commands.filter(isMessage)) {
      const message = parseMessage(command.data);
      asked ||= message?.kind === "ask";
      if (message) this.#hear(tick, command.seat, message);
    }
    const losers = this.#votes.judge(tick - this.#patience);
    if (losers) {
      replica.missing = 1;
      this.#outgoing = undefined;
      this.#beginAsking(losers);
    }
    if (replica.missing > 0 && this.zone.seat !== NOBODY) this.#seek(tick, world);
    // A question makes all who have the state show themselves.
    if (asked || tick % this.#every === 0) {
      const bytes = replica.checkpoint(tick);
      if (replica.missing === 0) {
        const [zone, hash] = [replica.hashAt(tick) ?? 0, stateHash(bytes)];
        this.#votes.open(tick, zone, hash);
        if (this.#unconfirmed() <= 2 * IN_FLIGHT) this.#send({ kind: "hash", tick, zone, hash });
      }
    }
    if (replica.missing === 0) this.#give(tick, world);
  }

  #send(message: Message): void {
    this.actions.offer(this.#now, entry({ kind: COMMAND, data: packMessage(message) }));
  }

  #unconfirmed(): number {
    const { pending, confirmed } = this.actions;
    return pending.slice(confirmed).filter((a) => a.kind === COMMAND && a.count === 0).length;
  }

  #hear(tick: number, seat: number, m: Message): void {
    const { zone } = this;
    const own = seat === zone.seat;
    if (m.kind === "ask") {
      if (own) this.#askedAt = Math.min(this.#askedAt, tick);
      // A newcomer has not heard this client ask.
      else if (!this.#heard.get(seat) && this.#incoming.size === 0) this.#askAt = 0;
      this.#wanted ||= m.donor === zone.seat && this.replica.missing === 0;
    }
    if (!own) this.#heard.set(seat, m.kind === "ask" ? m.missing : 0);
    if (m.kind === "chunk" && !own && this.replica.missing > 0) this.#take(tick, seat, m);
    if (m.kind !== "hash") return;
    const agrees = this.#votes.cast(seat, m);
    if (own || agrees === undefined) return;
    this.compared++;
    if (!agrees) zone.report({ kind: "player", tick: m.tick, seat });
  }

  #beginAsking(wrong: number[]): void {
    this.#wrong = wrong;
    this.#incoming.clear();
    this.#askAt = 0;
    this.#askedAt = Infinity;
  }

  /** Asks for the state, or goes on with its own if nobody has a better one. */
  #seek(tick: number, world: World): void {
    const { replica, zone } = this;
    const { missing } = replica;
    const others = world.players.filter((p) => p.seat !== zone.seat);
    // With nothing of its own, a client waits for an absent player to leave, or to come back and answer.
    if (missing === BLANK && others.some((p) => p.absent && this.#heard.get(p.seat) !== BLANK))
      this.#askedAt = Infinity;
    const waited = tick >= this.#askedAt + 2 * this.#patience;
    const mayBeBetter = others.some(({ seat, absent }) => {
      const theirs = this.#heard.get(seat);
      if (absent) return theirs !== BLANK && !waited;
      if (theirs === undefined) return !waited; // it may not run the game at all
      return theirs < missing || (theirs === missing && seat < zone.seat);
    });
    if (!mayBeBetter && world.find(zone.seat)) {
      if (missing !== BLANK) zone.report({ kind: "gap", tick });
      replica.adopt(tick, replica.save());
      this.#wanted = others.length > 0;
      this.#incoming.clear();
    } else if (tick >= this.#askAt && this.#unconfirmed() === 0) {
      const able = others.filter((p) => !p.absent && !this.#heard.get(p.seat) && !this.#wrong.includes(p.seat));
      const known = able.filter((p) => this.#heard.has(p.seat));
      const donors = known.length > 0 ? known : able;
      if (donors.length === 0) this.#wrong = [];
      this.#incoming.clear();
      this.#askAt = tick + this.#patience;
      this.#send({ kind: "ask", donor: donors[this.#asks++ % donors.length]?.seat ?? NOBODY, missing });
    }
  }

  #take(tick: number, seat: number, m: Message & { kind: "chunk" }): void {
    const { replica } = this;
    if (this.#wrong.includes(seat)) return;
    if (m.offset === 0 && replica.hashAt(m.tick) === m.zone) {
      this.#incoming.set(seat, { ...m, bytes: new Uint8Array(m.size) });
    }
    const t = this.#incoming.get(seat);
    const data = m.data ?? NONE;
    if (t?.tick !== m.tick || t.offset !== m.offset || data.length !== Math.min(t.bytes.length - t.offset, CHUNK))
      return;
    t.bytes.set(data, t.offset);
    t.offset += data.length;
    this.#askAt = tick + this.#patience;
    if (t.offset < t.bytes.length) return;
    this.#incoming.delete(seat);
    if (stateHash(t.bytes) === t.hash && replica.adopt(t.tick, t.bytes)) this.#incoming.clear();
  }

  /** Sends the state to whoever has asked. The lowest seat also sends it now and then, as spectators cannot ask. */
  #give(tick: number, world: World): void {
    const { replica, config, zone } = this;
    const lowest = world.players.find((p) => p.seat === zone.seat || (!p.absent && this.#heard.get(p.seat) === 0));
    this.#shareAt ||= tick + this.#share;
    const due = this.#share > 0 && tick >= this.#shareAt && lowest?.seat === zone.seat;
    if (!this.#outgoing && (this.#wanted || due)) {
      const bytes = replica.checkpoint(tick);
      this.#outgoing = { tick, zone: replica.hashAt(tick) ?? 0, hash: stateHash(bytes), bytes, offset: 0 };
      this.#wanted = false;
      this.#shareAt = tick + Math.max(this.#share, config.ticks((bytes.length / SHARE_RATE) * SECOND));
    }
    const earned = config.turns ? Infinity : (RATE * config.tick) / SECOND;
    this.#credit = Math.min(this.#credit + earned, IN_FLIGHT * CHUNK);
    for (let room = IN_FLIGHT - this.#unconfirmed(); this.#outgoing && room > 0 && this.#credit >= CHUNK; room--) {
      const t = this.#outgoing;
      this.#send({ kind: "chunk", ...t, size: t.bytes.length, data: t.bytes.subarray(t.offset, t.offset + CHUNK) });
      this.#credit -= CHUNK;
      t.offset += CHUNK;
      if (t.offset >= t.bytes.length) this.#outgoing = undefined;
    }
  }
}
