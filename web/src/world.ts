import { MAX_UINT32, NONE, putNumber, putSized, Reader } from "./bytes.js";
import { MAX_CONTROLS } from "./config.js";
import { type Input, NOBODY } from "./game.js";
import { xxhash } from "./hash.js";
import { ABSENT, COMMAND, DISCONNECT, END, type Entry, INPUT, JOIN, LEAVE, PRESENT, RECONNECT } from "./packing.js";

const HIGHEST_SEAT = 255;

export interface Player extends Input {
  absent: boolean;
}

/** The input of a tick. */
export interface TickInput {
  tick: number;
  leaves: number[];
  joins: Entry[];
  inputs: Input[];
  commands: Entry[];
  disconnects?: number[];
  reconnects?: number[];
  ending?: boolean;
}

export const zoneHash = (snapshot: Uint8Array) => Number(xxhash(snapshot) & 0xffffffffn);
const bySeat = (a: { seat: number }, b: { seat: number }) => a.seat - b.seat;

/** The part of a zone's state that is not the game's: who is seated, and the controls that they hold. */
export class World {
  /** By seat. */
  players: Player[] = [];
  over: boolean;
  /** The game's part of the snapshot that this was made from. */
  readonly state: Uint8Array;

  constructor(
    public at: number,
    snapshot: Uint8Array,
  ) {
    const r = new Reader(snapshot);
    const count = r.number(2 * NOBODY);
    this.over = (count & 1) === 1;
    for (let n = count >> 1; n > 0; n--) {
      const head = r.number(2 * NOBODY);
      const buttons = r.number(MAX_UINT32);
      this.players.push({ seat: head >> 1, absent: (head & 1) === 1, buttons, data: r.sized(MAX_CONTROLS) });
    }
    this.state = r.take(r.left);
  }

  find(seat: number): Player | undefined {
    return this.players.find((p) => p.seat === seat);
  }

  /** Turns the next tick's entries into its input. */
  advance(entries: Entry[]): TickInput {
    const { players } = this;
    const h: TickInput = { tick: ++this.at, leaves: [], joins: [], inputs: [], commands: [] };
    const pressed = new Map<Player, number>();
    // Two changes of a connection in one tick are none.
    const lost = new Map<number, number>();
    for (const e of entries) {
      const p = this.find(e.kind === END ? HIGHEST_SEAT : e.seat);
      if (e.kind === END) h.ending = true;
      else if (p && e.kind >= DISCONNECT) lost.set(e.seat, (lost.get(e.seat) ?? 0) + (e.kind === DISCONNECT ? 1 : -1));
      if (e.kind === COMMAND && (p || e.seat === NOBODY)) h.commands.push(e);
      else if (e.kind === JOIN && !p) {
        players.push({ seat: e.seat, absent: false, buttons: e.buttons, data: e.arrival?.controls ?? NONE });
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
    const changed = [...lost].sort((a, b) => a[0] - b[0]);
    [h.disconnects, h.reconnects] = [1, -1].map((way) => changed.filter(([, n]) => n * way > 0).map(([seat]) => seat));
    h.leaves.sort((a, b) => a - b);
    h.joins.sort(bySeat);
    h.commands.sort(bySeat);
    return h;
  }

  /** Returns the zone's snapshot, given the game's part. */
  save(state: ArrayLike<number>): Uint8Array {
    const head: number[] = [];
    putNumber(head, 2 * this.players.length + +this.over);
    for (const p of this.players) {
      putNumber(head, 2 * p.seat + +p.absent);
      putNumber(head, p.buttons);
      putSized(head, p.data);
    }
    const snapshot = new Uint8Array(head.length + state.length);
    snapshot.set(head);
    snapshot.set(state, head.length);
    return snapshot;
  }
}
