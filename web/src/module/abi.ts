// The bytes that a host and a module exchange, as docs/reference/modules.md specifies them.
import { fromUtf8, NONE, Reader, toUtf8 } from "../bytes.js";
import { addExtras } from "../extras.js";
import { type Controls, type Entity, NOBODY } from "../game.js";
import type { Spec } from "../gen/tickmesh/v1/match_pb.js";
import type { TickInput } from "../world.js";

export const DESCRIBE = 0;
export const NEW = 3;
export const STEP = 4;
export const SAVE = 5;
export const LOAD = 6;
export const VIEW = 8;
export const GLOBALS = 9;
export const NEW_MOVE = 11;
export const MOVE = 12;

export const HAS_STATE = 1;
export const HAS_VIEW = 2;
export const HAS_GLOBALS = 4;
export const HAS_MOVE = 128;
export const HAS_NEW_MOVE = 256;

const AVATAR = 1;
const SEEN_BY = 8;
const MORE = 16;
const PRIVATE = 32;
const TEXT = 64;

const SEATS_SIZE = 32;

/** A request, as a tree of its bytes. */
export type Request = number | Uint8Array | Request[];

const u16 = (n: number): Request => [n, n >> 8];
const u32 = (n: number): Request => [n, n >> 8, n >> 16, n >> 24];
const u64 = (n: bigint): Request => [n & 0xffffffffn, n >> 32n].map((half) => u32(Number(half)));
const bytes = (b: Uint8Array | string): Request => (typeof b === "string" ? bytes(toUtf8(b)) : [u32(b.length), b]);
const list = <T>(items: readonly T[], each: (item: T) => Request): Request => [u32(items.length), items.map(each)];
const duration = (micros: bigint) => u64(micros * 1000n);
const controls = (c: Controls): Request => [u32(c.buttons), bytes(c.data)];

export function sizeOf(r: Request): number {
  return typeof r === "number" ? 1 : Array.isArray(r) ? r.reduce((n: number, part) => n + sizeOf(part), 0) : r.length;
}

/** Returns where the request ends. */
export function write(to: Uint8Array, at: number, r: Request): number {
  if (Array.isArray(r)) return r.reduce((at: number, part) => write(to, at, part), at);
  if (typeof r === "number") to[at] = r;
  else to.set(r, at);
  return at + sizeOf(r);
}

export function setupRequest(
  s: Pick<Spec, "seed" | "tick" | "options" | "zone" | "zones">,
  level: Uint8Array,
): Request {
  const zones = list(s.zones, (z) => {
    return [bytes(z.name), [z.minX, z.minY, z.maxX, z.maxY].map(u32), +z.entrance, bytes(NONE), u64(0n), bytes(NONE)];
  });
  return [u64(s.seed), duration(s.tick), [s.options, level, s.zone].map(bytes), zones];
}

export function stepRequest({ tick, ending = false, disconnects = [], reconnects = [], ...h }: TickInput): Request {
  const joins = list(h.joins, (j) => {
    const { visitor, from } = j.arrival ?? { visitor: 2 * j.ticket, from: NONE };
    return [u16(j.seat), [j.player, j.team, j.data].map(bytes), u32(visitor / 2), bytes(from), visitor % 2];
  });
  const inputs = list(h.inputs, (i) => [u16(i.seat), controls(i)]);
  const commands = list(h.commands, (c) => [u16(c.seat), +c.key, c.rewind, bytes(c.data)]);
  return [
    u32(tick),
    +ending,
    list(h.leaves, u16),
    joins,
    inputs,
    commands,
    list(disconnects, u16),
    list(reconnects, u16),
  ];
}

export function moveRequest(e: Entity, held: Controls, tick: bigint): Request {
  const flags = +e.avatar | (e.more ? MORE : 0) | (e.private ? PRIVATE : 0) | (e.text ? TEXT : 0);
  return [
    [u32(e.id), u16(e.kind), u16(e.owner), [e.pos, e.vel, e.acc].map((v) => [v.x, v.y, v.z].map(u32))],
    [u16(e.angle), e.teleports, 0, e.fields.map(u32), u32(flags)],
    [[e.more, e.private].map((numbers) => (numbers ? list(numbers, u32) : [])), e.text ? bytes(e.text) : []],
    [controls(held), duration(tick)],
  ];
}

/** Reads a reply, whose bytes are valid until the next call. What it returns is copied. */
export class Reply extends Reader {
  u16(): number {
    return this.byte() | (this.byte() << 8);
  }

  i32(): number {
    return this.u16() | (this.u16() << 16);
  }

  data(): Uint8Array {
    return this.take(this.i32() >>> 0).slice();
  }

  list<T>(item: () => T, count = this.i32() >>> 0): T[] {
    const items = [];
    while (items.length < count) items.push(item());
    return items;
  }

  numbers(): number[] | undefined {
    const list = this.list(() => this.i32());
    while (list.at(-1) === 0) list.pop();
    return list.length > 0 ? list : undefined;
  }

  /** Leaves out what is private to another seat. */
  entity(seat: number): Entity {
    const vec = () => ({ x: this.i32(), y: this.i32(), z: this.i32() });
    const head = { id: this.i32() >>> 0, kind: this.u16(), owner: this.u16(), pos: vec(), vel: vec(), acc: vec() };
    const pose = { angle: this.u16(), teleports: this.u16() & 255, fields: this.list(() => this.i32(), 6) };
    const flags = this.i32();
    const e: Entity = { ...head, ...pose, avatar: (flags & AVATAR) !== 0 };
    if (flags & SEEN_BY) this.take(SEATS_SIZE);
    const [more, own] = [MORE, PRIVATE].map((flag) => (flags & flag ? this.numbers() : undefined));
    const text = flags & TEXT ? this.data() : NONE;
    return addExtras(e, {
      more,
      private: e.owner === seat && seat !== NOBODY ? own : undefined,
      ...(text.length > 0 && { text }),
    });
  }

  /** Passes on the cosmetic events that are for everybody, and returns the seats that were sent to other zones. */
  outcome(emit: (kind: string, seat: number, data: Uint8Array) => void): { over: boolean; gone: number[] } {
    const over = (this.u16() & 255) !== 0;
    this.list(() => {
      const [kind, seat, key, data, secret] = [this.data(), this.u16(), this.byte(), this.data(), this.byte()];
      if (secret) {
        this.take(SEATS_SIZE);
        this.data();
      } else if (!key) emit(fromUtf8(kind), seat, data);
    });
    return { over, gone: this.list(() => [this.u16(), this.data(), this.data()][0] as number) };
  }
}
