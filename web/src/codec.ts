// Protobuf, by a table of fields. The protobuf runtime would double the size of the package.
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { NONE } from "./bytes.js";

/** `form` is "*" for a list, "?" for a scalar with presence, or else the name of a oneof. */
export type Field = [number: number, name: string, type: string, form?: string];
type Table = Record<string, Field[]>;
type Message = Record<string, unknown>;

function zero(type: string): unknown {
  if (type.endsWith("64")) return 0n;
  return type === "string" ? "" : type === "bytes" ? NONE : type === "bool" ? false : 0;
}

function wireType(fields: Table, type: string): WireType {
  if (type in fields || type === "string" || type === "bytes") return WireType.LengthDelimited;
  if (type.includes("fixed")) return type.endsWith("32") ? WireType.Bit32 : WireType.Bit64;
  return WireType.Varint;
}

export function decode(fields: Table, name: string, bytes: Uint8Array): Message {
  const message: Message = {};
  for (const [, key, type, form] of fields[name]) {
    if (form === "*") message[key] = [];
    else if (form && form !== "?") message[form] = { case: undefined };
    else if (!form && !(type in fields)) message[key] = zero(type);
  }
  const read = (r: BinaryReader, type: string) =>
    type in fields ? decode(fields, type, r.bytes()) : r[type as "uint32"]();
  for (const r = new BinaryReader(bytes); r.pos < r.len; ) {
    const [number, wire] = r.tag();
    const field = fields[name].find((f) => f[0] === number);
    if (!field) {
      r.skip(wire, number);
      continue;
    }
    const [, key, type, form] = field;
    const list = message[key] as unknown[];
    if (wire !== wireType(fields, type)) {
      if (form !== "*" || wire !== WireType.LengthDelimited) throw new Error(`${name}.${key} has wire type ${wire}`);
      for (const packed = new BinaryReader(r.bytes()); packed.pos < packed.len; ) list.push(read(packed, type));
    } else if (form === "*") list.push(read(r, type));
    else if (form && form !== "?") message[form] = { case: key, value: read(r, type) };
    else message[key] = read(r, type);
  }
  return message;
}

/** What a client sends has no oneof, and no scalar with presence. */
export function encode(fields: Table, name: string, message: Message): Uint8Array<ArrayBuffer> {
  const w = new BinaryWriter();
  for (const [number, key, type, form] of fields[name]) {
    const value = message[key];
    if (!value || (value as unknown[]).length === 0) continue;
    const packed = form === "*" && wireType(fields, type) !== WireType.LengthDelimited;
    if (packed) w.tag(number, WireType.LengthDelimited).fork();
    for (const item of form === "*" ? (value as unknown[]) : [value]) {
      if (!packed) w.tag(number, wireType(fields, type));
      if (type in fields) w.bytes(encode(fields, type, item as Message));
      else w[type as "uint32"](item as number);
    }
    if (packed) w.join();
  }
  return w.finish();
}
