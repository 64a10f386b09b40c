// The mesh's rows of docs/reference/limits.md that a client enforces, at each limit and just past it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { encode } from "../src/codec.js";
import * as fields from "../src/gen/fields.js";
import type { MeshUp } from "../src/gen/tickmesh/v1/mesh_pb.js";
import { type Call, type Endpoint, openChannel } from "../src/mesh/channel.js";
import { Mates } from "../src/mesh/mates.js";
import { parseEntries } from "../src/packing.js";
import { MS, SECOND } from "../src/time.js";
import { ENDPOINT, internals, meshUp, onRelay } from "./team.js";
import { Zone } from "./zone.js";

const upTo = (n: number) => Array.from({ length: n }, (_, i) => i + 1);

/** One player's mesh, whose node and mates the test plays. */
function alone() {
  const zone = new Zone();
  const { session } = zone.join(0);
  const calls: Call[] = [];
  const ups: MeshUp[] = [];
  Object.assign(session.active ?? {}, { send: (payload: Uint8Array) => ups.push(meshUp(payload)) });
  const open = (_: string[], call: Call) => {
    calls.push(call);
    return { connect() {}, send() {}, close() {} };
  };
  const shared = internals(session, () => zone.now);
  const mates = new Mates(shared, {}, open);
  const down = (rest: object) => session.onMesh?.(zone.now, encode(fields.MeshDown, { version: 1, ...rest }));
  const list = (n: number) => down({ stun: ["node:1"], mates: upTo(n).map((visitor) => ({ visitor, rank: visitor })) });
  const offer = (visitor: number, call: number) => down({ mates: [{ visitor }], signal: { call, offer: ENDPOINT } });
  return { zone, session, mates, calls, ups, list, offer };
}

test("a player has at most 8 links, whoever calls", () => {
  const { zone, mates, calls, ups, list, offer } = alone();
  list(9);
  for (let n = 0; n < 20; n++) mates.step(zone.now);
  assert.equal(calls.length, 8);
  offer(9, 77);
  const { to, call, answer } = ups.at(-1)?.signal ?? {};
  assert.deepEqual([calls.length, to, call, answer], [8, 9, 77, undefined]);
});

test("a client knows of at most 128 mates", () => {
  const { zone, mates, list } = alone();
  list(129);
  const known = mates.info(zone.now).mates.map((m) => m.visitor);
  assert.deepEqual(known, upTo(128));
});

test("one mate's calls are answered once a second", () => {
  const { zone, calls, list, offer } = alone();
  list(1);
  const answered = [0, SECOND - MS, SECOND].map((at, i) => {
    zone.now = at;
    offer(1, i + 1);
    return calls.length;
  });
  assert.deepEqual(answered, [1, 1, 2]);
});

test("a player names its 32 nearest avatars", () => {
  const { zone, session, mates, ups } = alone();
  const newest = upTo(33).map((n) => ({ avatar: true, owner: 34 - n, pos: { x: 34 - n, y: 0, z: 0 } }));
  Object.assign(session, { view: { newest } });
  mates.step(zone.now);
  assert.deepEqual(ups[0].seek?.near, upTo(32));
});

/** A mate's link. `taken` sends a message of a size over it, and reports whether that was read. */
function linked() {
  const { zone, mates, calls, list, offer } = alone();
  list(1);
  offer(1, 1);
  let at = 0;
  const taken = (size = 200) => {
    const before = mates.info(zone.now).received;
    const head = encode(fields.Direct, { version: 1, at: ++at });
    const padding = size - head.length - 4;
    const message = new Uint8Array(size);
    message.set([...head, 0xfa, 0x07, padding | 128, padding >> 7]); // a field that no version has
    calls[0].receive(message);
    return mates.info(zone.now).received > before;
  };
  return { zone, call: calls[0], taken };
}

test("a mate's message has at most 1,100 bytes", () => {
  const { taken } = linked();
  assert.deepEqual([taken(1101), taken(1100)], [false, true]);
});

test("a mate sends 200 messages a second, and 200 at once, valid or not", () => {
  const { zone, call, taken } = linked();
  zone.now += 10 * SECOND;
  for (let n = 0; n < 199; n++) call.receive(Uint8Array.of(255));
  assert.deepEqual([taken(), taken()], [true, false]);
  zone.now += SECOND / 2;
  assert.equal(upTo(200).filter(() => taken()).length, 100);
});

test("a message has at most 900 bytes of actions", () => {
  const shared = (size: number) => {
    const { zone, ann, team } = onRelay();
    const { actions } = ann.session;
    for (const n of [445, size]) actions.command(zone.now, new Uint8Array(n), false);
    for (const a of actions.pending) a.transmitted = true;
    const { base = 0, entries = new Uint8Array() } = team.members[0].mates.share(zone.now, undefined) ?? {};
    return [entries.length, parseEntries(base, entries).length];
  };
  assert.deepEqual(shared(445), [900, 2]);
  assert.deepEqual(shared(446), [450, 1]);
});

test("a signal has at most 8 addresses, and nothing is added to 2,200 bytes that wait on a link", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const data = { readyState: "open", bufferedAmount: 0, send: t.mock.fn() };
  const lines = upTo(9).map((port) => `a=candidate:1 1 udp 1 192.0.2.1 ${port} typ ${port === 9 ? "srflx" : "host"}`);
  class Peer {
    localDescription = { sdp: lines.join("\r\n") };
    onicecandidate = (_: object) => {};
    createDataChannel = () => data;
    setLocalDescription = async () => this.onicecandidate({});
  }
  let gathered = (_?: Endpoint) => {};
  const local = new Promise<Endpoint | undefined>((resolve) => {
    gathered = resolve;
  });
  const channel = openChannel(Peer as never, [], { gathered, receive() {} });
  const ports = (await local)?.candidates.map((c) => c.port);
  assert.deepEqual(ports, [9, ...upTo(7)]);

  const sent = [2200, 2199].map((waiting) => {
    data.bufferedAmount = waiting;
    channel.send(Uint8Array.of(1));
    return data.send.mock.callCount();
  });
  assert.deepEqual(sent, [0, 1]);
});
