// Protobuf, by a table of fields. The protobuf runtime would double the size of the package.
import { fromUtf8, MAX_UINT32, putNumber, putSized, Reader, toUtf8 } from "./bytes.js";

/** A scalar's name, or a message. */
type Type = string | (() => Schema);
/**
 * `form` is "*" for a list, "?" for a scalar with presence, or else the name of a oneof. A field without a number
 * has the one after the last, and one without a type is a uint32.
 */
export type Schema = Record<string, [type?: Type, form?: string, number?: number]>;
type Field = [number: number, key: string, type: Type, form?: string];
type Message = Record<string, unknown>;

const SIZED = 2;
/** For each wire type, a type that has it. */
const WIRE_TYPES = ["bool", "fixed64", "bytes", "", "", "fixed32"];

const wireType = (type: Type) =>
  typeof type !== "string" || type === "string" ? SIZED : Math.max(WIRE_TYPES.indexOf(type), 0);

function fieldsOf(schema: Schema): Field[] {
  let last = 0;
  return Object.entries(schema).map(([key, [type = "uint32", form, number]]) => {
    last = number ?? last + 1;
    return [last, key, type, form];
  });
}

function read(r: Reader, type: Type): unknown {
  if (typeof type !== "string") return decode(type(), r.sized(MAX_UINT32));
  if (type === "bytes") return r.sized(MAX_UINT32);
  if (type === "string") return fromUtf8(r.sized(MAX_UINT32));
  const bits = +type.slice(-2);
  let n = 0n;
  if (wireType(type)) n = r.take(bits / 8).reduceRight((n, b) => (n << 8n) | BigInt(b), 0n);
  else {
    for (let shift = 0n, b = 128; b >= 128; shift += 7n) {
      if (shift > 63n) throw new Error("a number is over its limit");
      b = r.byte();
      n |= BigInt(b & 127) << shift;
    }
  }
  if (type === "bool") return n > 0n;
  if (type[0] === "s") n = (n >> 1n) ^ -(n & 1n);
  if (type[0] === "i") n = BigInt.asIntN(bits, n);
  if (type[0] === "u") n = BigInt.asUintN(bits, n);
  return bits === 64 ? n : Number(n);
}

const ZEROS = new Uint8Array(8);

export function decode(schema: Schema, bytes: Uint8Array): Message {
  const message: Message = {};
  const fields = fieldsOf(schema);
  for (const [, key, type, form] of fields) {
    if (form === "*") message[key] = [];
    else if (form && form !== "?") message[form] = { case: undefined };
    else if (!form && typeof type === "string") message[key] = read(new Reader(ZEROS), type);
  }
  for (const r = new Reader(bytes); r.left > 0; ) {
    const tag = r.number(MAX_UINT32);
    const wire = tag & 7;
    // An unknown field is read, and dropped.
    const [, key, type, form] = fields.find(([number]) => number === tag >>> 3) ?? [0, "", WIRE_TYPES[wire] || "bool"];
    const list = message[key] as unknown[];
    if (wire !== wireType(type) || tag < 8) {
      if (form !== "*" || wire !== SIZED) throw new Error(`field ${tag >>> 3} has wire type ${wire}`);
      for (const packed = new Reader(r.sized(MAX_UINT32)); packed.left > 0; ) list.push(read(packed, type));
      continue;
    }
    const value = read(r, type);
    if (form === "*") list.push(value);
    else if (form && form !== "?") message[form] = { case: key, value };
    else if (key) message[key] = value;
  }
  return message;
}

function write(out: number[], type: Type, value: unknown): void {
  if (typeof type !== "string") putSized(out, encode(type(), value as Message));
  else if (wireType(type) === SIZED) putSized(out, type === "string" ? toUtf8(value as string) : (value as Uint8Array));
  else {
    let n = BigInt(value as number);
    n = BigInt.asUintN(64, type[0] === "s" ? (n << 1n) ^ (n >> 63n) : n);
    if (type === "fixed64") for (let i = 0; i < 7; i++, n >>= 8n) out.push(Number(n & 255n));
    else for (; n > 127n; n >>= 7n) out.push(Number(n & 127n) | 128);
    out.push(Number(n));
  }
}

/** What a client sends has no oneof, no scalar with presence, and no fixed32. */
export function encode(schema: Schema, message: Message): Uint8Array<ArrayBuffer> {
  const out: number[] = [];
  for (const [number, key, type, form] of fieldsOf(schema)) {
    const value = message[key] as unknown[];
    if (!value || value.length === 0) continue;
    if (form === "*" && wireType(type) !== SIZED) {
      const packed: number[] = [];
      for (const item of value) write(packed, type, item);
      putNumber(out, number * 8 + SIZED);
      putSized(out, new Uint8Array(packed));
      continue;
    }
    for (const item of form === "*" ? value : [value]) {
      putNumber(out, number * 8 + wireType(type));
      write(out, type, item);
    }
  }
  return new Uint8Array(out);
}
