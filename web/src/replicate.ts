import { MAX_UINT32 } from "./bytes.js";
import { addExtras, type Extras, hashExtras, readExtras } from "./extras.js";
import { type Entity, NOBODY } from "./game.js";
import { mix } from "./hash.js";

// The player's end of state replication. Go's internal/protocol/replicate gives the format.

/** How far an update may be from its base. */
const WINDOW = 46;
const MAX_HELD = 2 << 14;
/** Where a table has the globals: after every entity. */
const GLOBALS = 2 ** 32;
/** For each of a record's values, the order of its Exp-Golomb code. */
const ORDERS = [7, 7, 6, 6, 11, 4, 4, 4, 4, 4, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2];
const ANGLE = 4;
const KIND = 10;
const OWNER = 11;
const TELEPORTS = 12;
const AVATAR = 13;
const FIELDS = 14;
/** Where each axis has its position, velocity and acceleration. */
const AXES = [
  [0, 2, 7],
  [1, 3, 8],
  [5, 6, 9],
];

/** An entity's values at some tick, from which it coasts. It is never changed. */
interface EntityRecord {
  tick: number;
  values: Int32Array;
  extras: Extras | undefined;
  hash: number;
}

type Table = Map<number, EntityRecord>;

type Decoded =
  | { result: "applied"; tick: number; entities: Entity[]; globals: Extras | undefined }
  | { result: "stale" | "mismatch"; tick: number };

const malformed = () => new Error("an update of entities is malformed");

class Bits {
  readonly malformed = malformed;
  #at = 0;

  constructor(readonly bytes: Uint8Array) {}

  bits(n: number): number {
    if (this.#at + n > 8 * this.bytes.length) throw malformed();
    let v = 0;
    for (let i = 0, weight = 1; i < n; i++, weight *= 2, this.#at++) {
      v += ((this.bytes[this.#at >> 3] >> (this.#at & 7)) & 1) * weight;
    }
    return v;
  }

  golomb(k: number): number {
    let n = k;
    for (; !this.bits(1); n++) if (n >= 32) throw malformed();
    return 2 ** n + this.bits(n) - 2 ** k;
  }

  difference(k: number): number {
    const zigzag = (this.golomb(k) + 1) >>> 0;
    return (zigzag >>> 1) ^ -(zigzag & 1);
  }

  /** Whether nothing but padding is left. */
  get done(): boolean {
    return 8 * this.bytes.length - this.#at < 8 && !(this.bytes[this.#at >> 3] >> (this.#at & 7));
  }
}

function coast(known: EntityRecord | undefined, tick: number, maxAge: number): Int32Array {
  const v = new Int32Array(ORDERS.length);
  if (!known) return v.fill(NOBODY, OWNER, OWNER + 1);
  v.set(known.values);
  const n = Math.min((tick - known.tick) >>> 0, maxAge);
  for (const [pos, vel, acc] of AXES) {
    v[pos] += v[vel] * n + (v[acc] * n * (n + 1)) / 2;
    v[vel] += v[acc] * n;
  }
  return v;
}

function recordOf(id: number, tick: number, values: Int32Array, extras: Extras | undefined): EntityRecord {
  const hash = values.reduce(mix, mix(mix(0x811c9dc5, id), tick));
  return { tick, values, extras, hash: extras ? hashExtras(hash, extras) : hash };
}

/** Applies the end of an update to its changes. */
function readEnd(r: Bits, tick: number, changes: Map<number, EntityRecord | undefined>, base: Table | undefined): void {
  if (!r.bits(1)) throw malformed();
  const globals = r.bits(1)
    ? recordOf(GLOBALS, tick, new Int32Array(ORDERS.length), readExtras(r, base?.get(GLOBALS)?.extras))
    : undefined;
  for (let id = -1, gap = r.golomb(3); gap !== 0; gap = r.golomb(3)) {
    id += gap;
    const known = changes.get(id);
    if (!known) throw malformed();
    changes.set(id, recordOf(id, tick, known.values, readExtras(r, known.extras)));
  }
  if (globals) changes.set(GLOBALS, globals);
  if (!r.done) throw malformed();
}

function readValues(r: Bits, values: Int32Array): Int32Array {
  const mask = r.bits(5) | (r.bits(1) ? r.bits(15) << 5 : 0);
  for (const [i, order] of ORDERS.entries()) {
    if ((mask >> i) & 1) values[i] += r.difference(order);
  }
  for (const i of [ANGLE, KIND, OWNER]) values[i] &= 0xffff;
  values[TELEPORTS] &= 0xff;
  values[AVATAR] = values[AVATAR] ? 1 : 0;
  return values;
}

function entityOf(id: number, v: Int32Array): Entity {
  const [pos, vel, acc] = [0, 1, 2].map((i) => ({ x: v[AXES[0][i]], y: v[AXES[1][i]], z: v[AXES[2][i]] }));
  const [kind, owner, teleports] = v.subarray(KIND);
  const fields = [...v.subarray(FIELDS)];
  return { id, kind, owner, pos, vel, acc, angle: v[ANGLE], teleports, avatar: v[AVATAR] !== 0, fields };
}

/** Follows one connection's updates. */
export class Receiver {
  /** What goes in every Up: 0 for none, else two flags, an update's number, and those missed before it. */
  ack = 0n;
  #number = 0;
  #missed = 0n;
  #maxAge = 0;
  /** After each update that may yet be a base, oldest first. */
  #held: { number: number; tick: number; table: Table }[] = [];

  /** Throws at bytes that are not an update, and they change nothing. */
  decode(update: Uint8Array): Decoded {
    const r = new Bits(update);
    const number = r.bits(16);
    const back = r.golomb(2) + 1;
    const whole = r.bits(1) === 1;
    if (whole && r.bits(4) !== 1) throw new Error("an update of entities has an unknown version");
    const maxAge = whole ? r.bits(8) : this.#maxAge;
    let tick = whole ? r.bits(32) : r.golomb(2);
    if (back > WINDOW || tick > MAX_UINT32) throw malformed();

    const newest = this.#held.at(-1)?.table;
    let ahead = (number - this.#number) & 0xffff;
    if (newest && (ahead << 16) >> 16 <= 0) return { result: "stale", tick: 0 };
    // A whole state goes on over several updates. This is the first to arrive if nothing was applied since its base.
    const restart = whole && (!newest || back <= ahead);
    if (this.ack & 2n && !restart) return this.#wantWhole(number, "stale", 0);
    const oldest = whole ? 0 : this.#held.findIndex((t) => t.number === ((number - back) & 0xffff));
    const base = whole ? undefined : this.#held[oldest];
    tick = (tick + (base?.tick ?? 0)) >>> 0;

    const changes = new Map<number, EntityRecord | undefined>();
    for (let id = -1, gap = r.golomb(3); gap !== 0; gap = r.golomb(3)) {
      id += gap;
      if (id > MAX_UINT32 || changes.size === MAX_HELD) throw malformed();
      const old = base?.table.get(id);
      changes.set(id, r.bits(1) ? undefined : recordOf(id, tick, readValues(r, coast(old, tick, maxAge)), old?.extras));
    }
    const want = r.bits(32);
    if (!r.done) readEnd(r, tick, changes, base?.table);
    let hash = tick;
    for (const known of changes.values()) hash += known?.hash ?? 0;
    for (const [id, known] of base?.table ?? []) if (!changes.has(id)) hash += known.hash;
    if (oldest < 0) return this.#wantWhole(number, "mismatch", 0);
    const table: Table = new Map(restart ? [] : newest);
    if (hash >>> 0 !== want || table.size + changes.size > MAX_HELD) return this.#wantWhole(number, "mismatch", tick);

    for (const [id, known] of changes) {
      if (known) table.set(id, known);
      else table.delete(id);
    }
    if (restart) ahead = back;
    this.#held = [...(restart ? [] : this.#held.slice(oldest)), { number, tick, table }].slice(-WINDOW - 1);
    const ones = (n: number) => (1n << BigInt(n)) - 1n;
    this.#missed = ((this.#missed << BigInt(ahead)) | ones(ahead - 1)) & ones(back - 1);
    this.#number = number;
    this.#maxAge = maxAge;
    this.ack = BigInt(1 | (number << 2)) | (this.#missed << 18n);
    const entities: Entity[] = [];
    for (const [id, known] of table) {
      if (id !== GLOBALS) entities.push(addExtras(entityOf(id, coast(known, tick, maxAge)), known.extras));
    }
    entities.sort((a, b) => a.id - b.id);
    return { result: "applied", tick, entities, globals: table.get(GLOBALS)?.extras };
  }

  /** Names the update, so that the sender can tell a new request from the echo of an old one. */
  #wantWhole(number: number, result: "stale" | "mismatch", tick: number): Decoded {
    this.ack = BigInt(3 | (number << 2));
    return { result, tick };
  }
}
