import { equal, MAX_UINT32, NONE, putNumber, putSized, Reader } from "./bytes.js";
import { MAX_COMMAND, MAX_CONTROLS } from "./config.js";
import { type Controls, NOBODY } from "./game.js";

// The kinds of entry. The first three are a player's actions.
export const INPUT = 0;
export const COMMAND = 1;
export const DROPPED = 2;
export const JOIN = 3;
export const LEAVE = 4;
export const ABSENT = 5;
export const PRESENT = 6;
// These three are packed as ABSENT, PRESENT and ABSENT, with one, one and two needless bytes in the seat's varint.
export const DISCONNECT = 7;
export const RECONNECT = 8;
export const END = 9;

export const RELEASED: Controls = { buttons: 0, data: NONE };

const KEY_BIT = 8;
const FAR_BACK = 15;
const LONG_DATA = 7;

/** One line of a zone's history. Names stay bytes, as relay hashes those. */
export interface Entry {
  tick: number;
  seat: number;
  kind: number;
  key: boolean;
  rewind: number;
  reason: number;
  buttons: number;
  ticket: number;
  player: Uint8Array;
  team: Uint8Array;
  data: Uint8Array;
  /** Of a join in a match of many zones. `visitor` is doubled, plus 1 for one who was turned away. */
  arrival?: { visitor: number; from: Uint8Array; controls: Uint8Array };
}

export function entry(values: Partial<Entry>): Entry {
  const numbers = { tick: 0, seat: 0, kind: INPUT, rewind: 0, reason: 0, buttons: 0, ticket: 0 };
  return { ...numbers, key: false, player: NONE, team: NONE, data: NONE, ...values };
}

export const sameAction = (a: Entry, b: Entry) =>
  a.kind === b.kind && a.seat === b.seat && a.buttons === b.buttons && a.key === b.key && equal(a.data, b.data);

export const sameEntry = (a: Entry, b: Entry) => a.tick === b.tick && a.rewind === b.rewind && sameAction(a, b);

/** Packs an input or a command that was stamped `age` microseconds before its packet's `through`. */
export function putAction(out: number[], e: Entry, age: number): void {
  out.push(e.kind | (e.key ? KEY_BIT : 0));
  putNumber(out, age);
  putBody(out, e);
}

/** Packs an action as a frame has it, with a base that is not before its tick. */
export function putEntry(out: number[], base: number, e: Entry): void {
  const back = base - e.tick;
  out.push(e.kind | (e.key ? KEY_BIT : 0) | (Math.min(back, FAR_BACK) << 4));
  if (back >= FAR_BACK) putNumber(out, back);
  putNumber(out, e.seat + 1);
  if (e.kind === DROPPED) out.push(e.reason);
  else putBody(out, e);
}

function putBody(out: number[], e: Entry): void {
  if (e.kind === COMMAND) out.push(e.rewind);
  else putNumber(out, e.buttons * 8 + Math.min(e.data.length, LONG_DATA));
  if (e.kind === COMMAND || e.data.length >= LONG_DATA) putSized(out, e.data);
  else out.push(...e.data);
}

/** The entries' bytes point into the argument. */
export function parseEntries(base: number, bytes: Uint8Array): Entry[] {
  const entries: Entry[] = [];
  for (const r = new Reader(bytes); r.left > 0; ) {
    const head = r.byte();
    const back = head >> 4 === FAR_BACK ? r.number(MAX_UINT32) : head >> 4;
    const { at } = r;
    const seat = (r.number(256) - 1) & NOBODY;
    const padding = r.at - at - (seat < 127 ? 1 : 2);
    const e = entry({ tick: base - back, seat, kind: head & 7, key: (head & KEY_BIT) !== 0 });
    readBody(r, e);
    const commandOnly = e.key || seat === NOBODY;
    if (e.tick <= 0 || e.kind > PRESENT || (commandOnly && e.kind !== COMMAND) || (e.kind === DROPPED && !e.reason)) {
      throw new Error("an entry is malformed");
    }
    if (padding === 1 && e.kind >= ABSENT) e.kind += DISCONNECT - ABSENT;
    else if (padding === 2 && e.kind === ABSENT) Object.assign(e, { kind: END, seat: NOBODY });
    entries.push(e);
  }
  return entries;
}

function readBody(r: Reader, e: Entry): void {
  switch (e.kind) {
    case INPUT: {
      const v = r.number(MAX_UINT32 * 8 + LONG_DATA);
      e.buttons = Math.floor(v / 8);
      e.data = v % 8 === LONG_DATA ? r.sized(MAX_CONTROLS) : r.take(v % 8);
      break;
    }
    case COMMAND:
      e.rewind = r.byte();
      e.data = r.sized(MAX_COMMAND);
      break;
    case DROPPED:
      e.reason = r.byte();
      break;
    case JOIN:
      e.ticket = r.number(MAX_UINT32);
      e.player = r.sized(128);
      e.team = r.sized(128);
      e.data = r.sized(1024);
      if (!e.key) break;
      e.key = false;
      e.arrival = { visitor: r.number(MAX_UINT32 * 2 + 1), from: r.sized(128), controls: NONE };
      e.buttons = r.number(MAX_UINT32);
      e.arrival.controls = r.sized(MAX_CONTROLS);
  }
}
