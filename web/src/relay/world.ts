import { MAX_UINT32, NONE, putNumber, putSized, Reader, viewOf } from "../bytes.js";
import { MAX_CONTROLS } from "../config.js";
import { type Input, NOBODY } from "../game.js";
import { xxhash } from "../hash.js";
import { ABSENT, COMMAND, DISCONNECT, END, type Entry, INPUT, JOIN, LEAVE, PRESENT, RECONNECT } from "../packing.js";

const RELAY_FORMAT = 1;
const HIGHEST_SEAT = 255;

export interface Player extends Input {
  absent: boolean;
}

/** The input of a tick, the client's own commands included. */
export interface TickInput {
  tick: number;
  leaves: number[];
  joins: Entry[];
  inputs: Input[];
  commands: Entry[];
  /** The entries that tell of lost connections, of those that are back, and of the end. */
  notices?: Entry[];
}

/** A sealed tick, with the zone's state after it. */
export interface SealedTick extends TickInput {
  /** Whether it had any entry. */
  hasEntries: boolean;
  snapshot: Uint8Array;
}

export const zoneHash = (snapshot: Uint8Array) => Number(xxhash(snapshot) & 0xffffffffn);
const bySeat = (a: { seat: number }, b: { seat: number }) => a.seat - b.seat;

/** The zone's state in a match of relay: who is seated, their controls, and a hash of all the history. */
export class World {
  /** By seat. */
  readonly players: Player[] = [];
  readonly #history: Uint8Array;

  constructor(
    public at: number,
    snapshot: Uint8Array,
  ) {
    const r = new Reader(snapshot);
    for (let n = r.number(2 * NOBODY) >> 1; n > 0; n--) {
      const head = r.number(2 * NOBODY);
      const buttons = r.number(MAX_UINT32);
      this.players.push({ seat: head >> 1, absent: (head & 1) === 1, buttons, data: r.sized(MAX_CONTROLS) });
    }
    if (r.byte() !== RELAY_FORMAT || r.left !== 8) throw new Error("the snapshot is not one of relay");
    this.#history = new Uint8Array(r.take(8));
  }

  find(seat: number): Player | undefined {
    return this.players.find((p) => p.seat === seat);
  }

  /** Runs the next tick as a prediction, which leaves the hash behind. */
  advance(entries: Entry[]): TickInput {
    const { players } = this;
    const h: TickInput = { tick: ++this.at, leaves: [], joins: [], inputs: [], commands: [] };
    const pressed = new Map<Player, number>();
    for (const e of entries) {
      const p = this.find(e.kind === END ? HIGHEST_SEAT : e.seat);
      if (e.kind === END || (p && e.kind >= DISCONNECT)) h.notices = [...(h.notices ?? []), e];
      if (e.kind === COMMAND && (p || e.seat === NOBODY)) h.commands.push(e);
      else if (e.kind === JOIN && !p) {
        players.push({ seat: e.seat, absent: false, buttons: 0, data: NONE });
        h.joins.push(e);
      } else if (p && e.kind === LEAVE) {
        players.splice(players.indexOf(p), 1);
        h.leaves.push(e.seat);
      } else if (p && e.kind === INPUT) {
        p.buttons = e.buttons;
        p.data = e.data;
        pressed.set(p, (pressed.get(p) ?? 0) | e.buttons);
      } else if (p && e.kind >= ABSENT) p.absent = e.kind !== PRESENT && e.kind !== RECONNECT;
    }
    h.inputs = players.sort(bySeat).map((p) => ({
      seat: p.seat,
      buttons: p.absent ? 0 : (p.buttons | (pressed.get(p) ?? 0)) >>> 0,
      data: p.absent ? NONE : p.data,
    }));
    h.leaves.sort((a, b) => a - b);
    h.joins.sort(bySeat);
    h.commands.sort(bySeat);
    return h;
  }

  /** Runs the next tick for good. */
  seal(entries: Entry[]): SealedTick {
    const h = this.advance(entries);
    const text = [...this.#history];
    const put = (...items: (number | Uint8Array)[]) => {
      for (const item of items) {
        if (typeof item === "number") putNumber(text, item);
        else putSized(text, item);
      }
    };
    put(h.leaves.length, ...h.leaves, h.joins.length);
    for (const j of h.joins) put(j.seat, j.player, j.team, j.data);
    put(h.inputs.length);
    for (const i of h.inputs) put(i.seat, i.buttons, i.data);
    for (const c of h.commands) put(c.seat, c.key || c.seat === NOBODY ? 1 : 0, c.data);
    viewOf(this.#history).setBigUint64(0, xxhash(new Uint8Array(text)), true);

    text.length = 0;
    put(2 * this.players.length);
    for (const p of this.players) put(2 * p.seat + (p.absent ? 1 : 0), p.buttons, p.data);
    text.push(RELAY_FORMAT, ...this.#history);
    return { ...h, hasEntries: entries.length > 0, snapshot: new Uint8Array(text) };
  }
}
