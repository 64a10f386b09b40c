import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { fromBinary } from "@bufbuild/protobuf";
import { UpSchema } from "../src/gen/tickmesh/v1/player_pb.js";
import { connect, type Outcome } from "../src/index.js";
import { network } from "./network.js";

test("the next URL is tried when the first is slow, and only one gets the token", async (t) => {
  const { sockets, pass, dial } = network(t);
  const connecting = dial();
  pass(600);
  sockets[1].accept();
  assert.equal((await connecting).info().gateway, "b");
  assert.deepEqual([sockets[0].sent, sockets[0].closed, sockets[1].sent[0]], [[], true, Uint8Array.of(1)]);
});

test("connecting fails with the reason", async (t) => {
  const { sockets, dial } = network(t);
  const expired = dial();
  sockets[0].fire("open");
  sockets[0].fire("close", { code: 4401, reason: "expired" });
  await assert.rejects(expired, { reason: "expired" });

  const unreachable = dial();
  for (const i of [1, 2]) sockets[i].fire("close", { code: 1006 });
  await assert.rejects(unreachable, { reason: "unavailable" });

  await assert.rejects(dial({ signal: AbortSignal.abort() }), { reason: "closed" });
  const WebSocket = sockets[0].constructor as never;
  await assert.rejects(connect({ token: "?", websocket: ["a"] }, { WebSocket }), {
    reason: "invalid",
    message: /token/,
  });
  await assert.rejects(connect({ error: {} } as never), { reason: "invalid", message: /URL/ });
});

test("a drained gateway is left only once another has welcomed the player", async (t) => {
  const { sockets, pass, enter } = network(t);
  const client = await enter();
  sockets[0].supply(true);
  sockets[1].fire("open");
  const sent = sockets[0].sent.length;
  pass(200);
  assert.ok(!sockets[0].closed && sockets[0].sent.length > sent);
  assert.ok(fromBinary(UpSchema, sockets[1].sent[1]).hello?.resumed);
  sockets[1].accept();
  const { gateway, reconnects, reconnecting } = client.info();
  assert.deepEqual([sockets[0].closed, gateway, reconnects, reconnecting], [true, "b", 1, false]);
});

test("a stall spends no token, and a minute of silence ends the client", async (t) => {
  const { sockets, pass, enter } = network(t);
  const outcomes: Outcome[] = [];
  const client = await enter({ onOutcome: (o) => outcomes.push(o) });
  sockets[0].alive = false;
  pass(8000);
  assert.ok(client.info().reconnecting && sockets.length > 1);
  sockets[0].alive = true;
  pass(100);
  assert.ok(!client.info().reconnecting && sockets.slice(1).every((s) => s.closed && s.sent.length === 0));

  sockets[0].alive = false;
  client.command(Uint8Array.of(1));
  pass(61_000);
  assert.equal((await client.done).reason, "unavailable");
  assert.deepEqual(outcomes, [{ action: 1, fate: "dropped", reason: "ended" }]);
  assert.ok(sockets.every((s) => s.closed));
});

test("after three silent gateways in a row the client waits longer, and in time forgets them", async (t) => {
  const { sockets, pass, enter } = network(t);
  await enter();
  /** Silences the gateway, and returns how long the client took to try another. */
  const move = () => {
    pass(100);
    const before = sockets.length;
    for (const socket of sockets) socket.alive = false;
    let waited = 0;
    for (; sockets.length === before; waited += 50) pass(50);
    sockets[before].accept();
    return waited - (waited % 250); // its timer looks every 50 ms
  };
  assert.deepEqual(Array.from({ length: 7 }, move), [250, 250, 250, 500, 1000, 2000, 2000]);
  pass(30_000);
  assert.equal(move(), 250);
});

test("a gateway that sends the player away or closes is no reason to wait longer", async (t) => {
  const { sockets, pass, enter } = network(t);
  const client = await enter();
  for (let i = 0; i < 10; i++) {
    if (i % 2) sockets[i].supply(true);
    else sockets[i].fire("close", { code: 1006 });
    sockets[i].alive = false;
    sockets[i + 1].accept();
    pass(100);
  }
  sockets[10].alive = false;
  pass(300);
  assert.ok(client.info().reconnecting);
});

test("a tab that thaws reads its socket before it judges the gateway", async (t) => {
  const { sockets, pass, freeze, enter } = network(t);
  const client = await enter();
  freeze(70_010);
  client.input({ buttons: 1 });
  pass(500);
  assert.deepEqual([sockets.length, client.error], [1, undefined]);
});

test("nothing is queued on a socket that is behind, which Firefox's miscount of less than a message is not", async (t) => {
  const { sockets, pass, enter } = network(t);
  const client = await enter();
  const [socket] = sockets;
  const sent = socket.sent.length;
  socket.bufferedAmount = 2048;
  client.input({ buttons: 1 });
  pass(1000);
  assert.equal(socket.sent.length, sent);
  socket.bufferedAmount = 2047;
  pass(15);
  assert.equal(socket.sent.length, sent + 1);
});

test("a shape can be changed in play", async (t) => {
  const { sockets, pass, enter } = network(t);
  const shape = { rtt: 0, loss: 0 };
  await enter({ shape });
  const sent = sockets[0].sent.length;
  shape.loss = 1;
  pass(100);
  Object.assign(shape, { rtt: 200, loss: 0 });
  pass(95);
  assert.equal(sockets[0].sent.length, sent);
  pass(50);
  assert.ok(sockets[0].sent.length > sent);
});

test("a gateway that sends nonsense is left for another", async (t) => {
  const { sockets, enter } = network(t);
  const client = await enter();
  sockets[0].fire("message", { data: Uint8Array.of(0xff).buffer });
  sockets[1].accept();
  assert.deepEqual([sockets[0].closed, client.info().gateway], [true, "b"]);
});

test("a client that would predict entities is refused by a match that has none", async (t) => {
  const { sockets, enter } = network(t);
  await assert.rejects(enter({ move() {} }), { reason: "wrong_game", detail: /"replication": "state"/ });
  assert.ok(fromBinary(UpSchema, sockets[0].sent[sockets[0].sent.length - 1]).leave, "the seat is given up");
});

test("an action that is malformed or too late is refused", async (t) => {
  const client = await network(t).enter();
  assert.throws(() => client.input({ buttons: 0.5 }), { reason: "invalid" });
  assert.throws(() => client.command("text" as never), { reason: "invalid", message: /Uint8Array/ });
  client.close();
  assert.throws(() => client.input({ buttons: 1 }), { reason: "closed" });
});

test("a game cannot send one of the clients' own commands, in any array of bytes", async (t) => {
  const client = await network(t).enter({ game: { init: () => 0, step() {} } });
  const mark = [0xff, 0x74, 0x6d];
  const fromAnotherFrame = runInNewContext("Uint8Array").from(mark);
  for (const data of [Uint8Array.from(mark), Int8Array.from(mark), fromAnotherFrame]) {
    assert.throws(() => client.command(data), { reason: "invalid", message: /ff 74 6d/ });
  }
  assert.equal(client.command(Uint8Array.of(0xff, 0x74)), 1);
});
