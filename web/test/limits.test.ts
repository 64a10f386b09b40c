// The rows of docs/reference/limits.md that the client enforces, at each limit and just past it.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { Game } from "../src/index.js";
import { COMMAND, entry, JOIN } from "../src/packing.js";
import { network } from "./network.js";
import { pack, type Tally, tally, Zone } from "./zone.js";

const MAX_STATE = 256 * 1024;

test("controls have at most 64 bytes of data, and a command 1,000", async (t) => {
  const client = await network(t).enter();
  assert.equal(client.input({ data: new Uint8Array(64) }), 1);
  assert.throws(() => client.input({ data: new Uint8Array(65) }), {
    reason: "invalid",
    detail: /65 bytes, and the limit is 64/,
  });
  for (const call of ["command", "keyCommand"] as const) {
    client[call](new Uint8Array(1000));
    assert.throws(() => client[call](new Uint8Array(1001)), {
      reason: "invalid",
      detail: /1001 bytes, and the limit is 1000/,
    });
  }
  assert.deepEqual([client.info().pending, client.error], [3, undefined]);
});

test("at most 1,024 actions are not final, and the client goes on", async (t) => {
  const { sockets, enter } = network(t);
  const client = await enter();
  const data = Uint8Array.of(1);
  const busy = { reason: "busy", detail: /1024 actions/ };
  for (let i = 1; i <= 1024; i++) assert.equal(client.command(data), i);
  assert.throws(() => client.command(data), busy);
  assert.throws(() => client.input({ buttons: 1 }), busy);

  sockets[0].update({ entries: pack([entry({ kind: JOIN }), entry({ kind: COMMAND, data })]), unfinal: 1 });
  assert.throws(() => client.command(data), busy, "an action that is only sealed has made room");
  sockets[0].update({ unfinal: 0 });
  assert.equal(client.command(data), 1025);
  assert.throws(() => client.command(data), busy);
});

/** A game whose saved state has as many bytes as `size` says. */
const padded = (size: () => number): Game<Tally> => ({
  ...tally(),
  save: (state) => Buffer.from(JSON.stringify(state).padEnd(size())),
  load: (bytes) => JSON.parse(Buffer.from(bytes).toString()),
});

test("a state of 256 KiB is played, and reaches a late joiner", () => {
  const zone = new Zone({ ...padded(() => MAX_STATE), hashEvery: 20_000, shareEvery: 0 });
  const ann = zone.join(0);
  zone.run(5);
  ann.session.actions.command(zone.now, Uint8Array.of(1), false);
  zone.run(5);
  const bob = zone.join(1);
  zone.run(850); // 34 s, at 8 kB a second
  assert.deepEqual([bob.sealed?.tick, bob.sealed?.commands, bob.desyncs], [zone.tick, 1, []]);
  assert.deepEqual(bob.sealed, ann.sealed);
});

test("a state that grows past 256 KiB ends the client", async (t) => {
  let size = MAX_STATE;
  const { sockets, enter } = network(t);
  const client = await enter({ game: { ...padded(() => size), hashEvery: 40 } });
  sockets[0].update({ entries: pack([entry({ kind: JOIN })]) });
  assert.deepEqual([client.info().sealed, client.error], [1, undefined]);
  size++;
  sockets[0].update({});
  assert.equal(client.error?.reason, "game_failed");
  assert.match((await client.done).detail, /262145 bytes, and the limit is 262144/);
  assert.deepEqual([client.state(), sockets[0].closed], [undefined, true]);
});

test("a state that is saved as JSON is measured in bytes, from the start", async (t) => {
  const { sockets, dial } = network(t);
  const start = (text: string) => {
    const connecting = dial({ game: { init: () => text, step() {} } });
    sockets.at(-1)?.accept();
    return connecting;
  };
  const text = "é".repeat(MAX_STATE / 2 - 1); // and two quotes
  assert.equal((await start(text)).state(), text);
  await assert.rejects(start(`${text}x`), { reason: "game_failed", detail: /262145 bytes/ });
});
