import assert from "node:assert/strict";
import { test } from "node:test";
import { create, type DescField, type DescMessage, fromBinary, ScalarType, toBinary } from "@bufbuild/protobuf";
import { GatewayConn } from "../src/gateway.js";
import * as fields from "../src/gen/fields.js";
import { DownSchema, UpdateSchema, UpSchema } from "../src/gen/tickmesh/v1/player_pb.js";
import { moveRequest, Reply, sizeOf, write } from "../src/module/abi.js";
import { parseEntries } from "../src/packing.js";
import { packMessage, parseMessage } from "../src/relay/messages.js";
import { RelayWorld } from "../src/relay/world.js";
import { Receiver } from "../src/replicate.js";
import { Session } from "../src/session.js";
import { Stream } from "../src/stream.js";
import { decodeDown, decodeUpdate, encodeUp } from "../src/wire.js";
import { bytes, random, vectors } from "./util.js";

type Random = ReturnType<typeof random>;

function anyValue(field: DescField, r: Random): unknown {
  if (field.message) return anyMessage(field.message, r);
  const type = field.scalar ? ScalarType[field.scalar] : "ENUM";
  const sign = /^S?INT/.test(type) && r(2) ? -1 : 1;
  if (type.endsWith("64")) return (BigInt(sign * r(2 ** 31)) << BigInt(r(33))) + 1n;
  if (type === "BYTES") return Uint8Array.from({ length: r(200) }, () => r(256));
  return type === "STRING" ? "é".repeat(r(3)) : type === "BOOL" ? r(2) === 1 : sign * r(2 ** r(32)) || 0;
}

function anyMessage(schema: DescMessage, r: Random) {
  const values: Record<string, unknown> = {};
  for (const field of schema.fields.filter(() => r(4) > 0)) {
    const value = () => anyValue(field, r);
    if (field.oneof) values[field.oneof.localName] = { case: field.localName, value: value() };
    else values[field.localName] = field.fieldKind === "list" ? Array.from({ length: r(3) }, value) : value();
  }
  return create(schema, values);
}

/** The table leaves out the fields that the client has no use for, which it must skip. */
const known = new Set(["body", "case", "value", ...Object.values(fields).flatMap(Object.keys)]);

function plain(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(plain);
  if (typeof value !== "object" || value instanceof Uint8Array) return value;
  const entries = Object.entries(value ?? {}).filter(([key]) => known.has(key));
  return Object.fromEntries(entries.map(([key, v]) => [key, plain(v)]));
}

test("the codec agrees with the generated messages, on every field", () => {
  for (let seed = 1; seed <= 150; seed++) {
    const r = random(seed);
    const up = { ...anyMessage(UpSchema, r), compact: 0 }; // only clients on UDP ask for that
    assert.deepEqual(encodeUp(up as never), toBinary(UpSchema, up as never), `seed ${seed}`);
    for (const [schema, decode] of [
      [DownSchema, decodeDown],
      [UpdateSchema, decodeUpdate],
    ] as const) {
      const encoded = toBinary(schema as DescMessage, anyMessage(schema, r));
      const withUnknownField = Uint8Array.of(0xf8, 0x07, 1, ...encoded);
      assert.deepEqual(decode(withUnknownField), plain(fromBinary(schema, encoded)), `seed ${seed}`);
    }
  }
});

function damage(data: Uint8Array, r: Random): Uint8Array {
  const damaged = data.slice(0, r(4) ? data.length : r(data.length));
  for (let n = 1 + r(3); n > 0; n--) damaged[r(damaged.length)] = [0, 0x80, 0xff, r(256)][r(4)];
  return damaged;
}

const chunk = {
  kind: "chunk",
  tick: 9,
  zone: 2 ** 32 - 1,
  hash: 1,
  size: 2,
  offset: 0,
  data: Uint8Array.of(1, 2),
} as const;

test("a message between clients comes back as it was packed", () => {
  assert.deepEqual(parseMessage(packMessage(chunk)), chunk);
  assert.equal(parseMessage(packMessage({ ...chunk, size: 2 ** 30 })), undefined);
});

const at = { x: -1, y: 2 ** 31 - 1, z: 0 };
const avatar = {
  ...{ id: 2 ** 32 - 1, kind: 7, owner: 3, pos: at, vel: at, acc: at, angle: 65535, teleports: 255, avatar: true },
  ...{ fields: [1, 2, 3, 4, 5, -6], more: [0, -1], private: [9], text: Uint8Array.of(65) },
};
const request = moveRequest(avatar, { buttons: 1, data: Uint8Array.of(1) }, 40_000n);
const packedAvatar = new Uint8Array(sizeOf(request));
write(packedAvatar, 0, request);
// Not over; a cosmetic event "a" of seat 1; a transfer of seat 2 to "b".
const outcome = bytes("AAABAAAAAQAAAGEBAAABAAAACQABAAAAAgABAAAAYgAAAAAAAAAA");

test("a module's replies are read, without what is private to another seat", () => {
  const { private: _, ...seen } = avatar;
  assert.deepEqual(new Reply(packedAvatar).entity(3), avatar);
  assert.deepEqual(new Reply(packedAvatar).entity(4), seen);
  const events: unknown[] = [];
  const result = new Reply(outcome).outcome((...event) => events.push(event));
  assert.deepEqual([result, events], [{ over: false, gone: [2] }, [["a", 1, Uint8Array.of(9)]]]);
});

test("every parser either reads damaged bytes or refuses them", () => {
  const downs = vectors("session-timewarp").filter((v) => v.op === "receive");
  const column = (rows: Record<string, string>[], key: string) => rows.map((v) => bytes(v[key]));
  let link: GatewayConn;
  const parsers: [Uint8Array[], (data: Uint8Array) => unknown][] = [
    [column(vectors("packing"), "packed"), (data) => parseEntries(1000, data)],
    [column(vectors("replication"), "update"), (data) => new Receiver().decode(data)],
    [[bytes(vectors("relay")[0].snapshot)], (data) => new RelayWorld(0, data).seal([])],
    [[packMessage(chunk)], parseMessage],
    [[packedAvatar], (data) => new Reply(data).entity(3)],
    [[outcome], (data) => new Reply(data).outcome(() => {})],
    [column(downs, "data"), decodeUpdate],
    [column(downs.slice(0, 4), "data"), (data) => link.receive(0, data)],
    [
      column(vectors("stream"), "data"),
      (data) => {
        const stream = new Stream();
        for (stream.add(0, data); stream.next(); );
      },
    ],
  ];
  for (let seed = 1; seed <= 2700; seed++) {
    const r = random(seed);
    const [samples, parse] = parsers[seed % parsers.length];
    link = new GatewayConn(new Session(1n, {}), 0, () => {});
    try {
      parse(damage(samples[r(samples.length)], r));
    } catch (error) {
      // A slip of the parser's own would be a TypeError.
      assert.ok(error instanceof Error && !(error instanceof TypeError), `seed ${seed}: ${error}`);
    }
  }
});
