import assert from "node:assert/strict";
import { test } from "node:test";
import { Slew } from "../src/clock.js";
import { Estimator } from "../src/estimator.js";
import { GatewayConn } from "../src/gateway.js";
import { parseEntries, putAction } from "../src/packing.js";
import { RelayWorld } from "../src/relay/world.js";
import { Receiver } from "../src/replicate.js";
import { Session } from "../src/session.js";
import { Stream } from "../src/stream.js";
import { MS } from "../src/time.js";
import { zoneHash } from "../src/world.js";
import { base64, bytes, vectors } from "./util.js";

test("entries and actions are packed as in Go", () => {
  for (const v of vectors("packing")) {
    if (!v.entries) {
      assert.throws(() => parseEntries(v.base, bytes(v.packed)), Error, v.packed);
      continue;
    }
    const entries = parseEntries(v.base, bytes(v.packed));
    const got = entries.map((e) => [
      ...[e.tick, e.seat, e.kind, e.key, e.rewind, e.reason, e.buttons, e.ticket],
      ...[e.player, e.team, e.data].map(base64),
    ]);
    assert.deepEqual(got, v.entries);
    if (v.action) {
      const out: number[] = [];
      putAction(out, entries[0], v.age);
      assert.equal(base64(out), v.action);
    }
  }
});

test("the stream is put together as in Go", () => {
  const stream = new Stream();
  for (const v of vectors("stream")) {
    stream.add(v.offset, bytes(v.data));
    const messages = [];
    for (let m = stream.next(); m; m = stream.next()) messages.push(base64(m));
    assert.deepEqual([messages, stream.received, stream.runs()], [v.messages, v.received, v.runs]);
  }
});

test("the clock is estimated as in Go, to the nanosecond", () => {
  const clock = new Estimator();
  const slew = new Slew();
  for (const [sent, received, replied, returned, ...want] of vectors("clock")) {
    clock.add(sent, received, replied, returned);
    const now = returned + 9 * MS;
    const remote = clock.remote(now);
    assert.deepEqual([remote, slew.at(now, remote), clock.rtt, clock.uncertainty, clock.settled], want);
  }
});

test("updates of entities are applied, hashed and acknowledged as in Go", () => {
  assert.equal(followUpdates("replication").size, 4);
  assert.ok(followUpdates("extras").has("applied"));
});

function followUpdates(name: string): Set<unknown> {
  const receiver = new Receiver();
  const results = new Set();
  for (const v of vectors(name)) {
    results.add(v.result);
    if (v.result === "malformed") assert.throws(() => receiver.decode(bytes(v.update)));
    else {
      const got = receiver.decode(bytes(v.update));
      const entities = (got.result === "applied" ? got.entities : []).map((e) => [
        ...[e.id, e.kind, e.owner, ...[e.pos, e.vel, e.acc].flatMap(({ x, y, z }) => [x, y, z])],
        ...[e.angle, e.teleports, e.avatar, e.fields],
      ]);
      assert.deepEqual([got.result, got.tick, entities.length], [v.result, v.tick, v.count]);
      if (v.entities) assert.deepEqual(entities, v.entities);
      if (v.extras && got.result === "applied") {
        const rows = [got.globals, ...got.entities].map((x) => [
          x?.more ?? [],
          x?.private ?? [],
          base64(x?.text ?? []),
        ]);
        assert.deepEqual(rows, v.extras);
      }
    }
    assert.equal(String(receiver.ack), v.ack);
  }
  return results;
}

test("a history of relay has the zone's hashes", () => {
  const [start, ...ticks] = vectors("relay");
  let snapshot: Uint8Array = bytes(start.snapshot);
  for (const [i, v] of ticks.entries()) {
    snapshot = new RelayWorld(i, snapshot).seal(parseEntries(i + 1, bytes(v.entries))).snapshot;
    assert.equal(zoneHash(snapshot), v.hash, `tick ${i + 1}`);
  }
});

for (const mode of ["timewarp", "bucket", "failover"]) {
  test(`a recorded session of ${mode} sends the Go client's bytes, and draws its picture`, () => {
    let got: Record<string, unknown> = {};
    const note = (key: string, item: unknown) => {
      got[key] = [...((got[key] as unknown[]) ?? []), item];
    };
    const session = new Session(77n, {
      games: [{ name: "arena", version: "1" }],
      move(e, { buttons, data }) {
        e.pos.x += buttons * 7;
        for (const b of data) {
          e.pos.y += b;
          e.angle += b * 9;
        }
      },
      onEvent: (e) => note("events", [e.seq, e.tick, e.kind, e.seat]),
      onOutcome: (o) => note("outcomes", Object.values(o)),
    });
    const links: GatewayConn[] = [];
    for (const [line, { op, at, link = 0, data, buttons = 0, result = {} }] of vectors(`session-${mode}`).entries()) {
      got = {};
      let number = 0;
      if (op === "open") links.push(new GatewayConn(session, at, (payload) => note("sent", base64(payload))));
      if (op === "receive") links[link].receive(at, bytes(data));
      if (op === "flush") number = links[link].flush(at);
      if (op === "input") number = session.actions.input(at, { buttons, data: bytes(data) });
      if (op === "command") number = session.actions.command(at, bytes(data), buttons !== 0);
      if (op === "leave") session.leaving = true;
      if (op === "view") {
        for (const [i, e] of (session.view?.draw(at) ?? []).entries()) {
          const drawn = [e.state.id, e.x, e.y, e.angle];
          const close = drawn.every((v, j) => Math.abs(v - result.view?.[i]?.[j]) < 0.001);
          note("view", close ? result.view[i] : drawn);
        }
        const { own, others } = session.view?.corrections ?? {};
        got.counts = [session.hashesChecked, own?.count ?? 0, others?.count ?? 0];
      }
      if (number) got.number = number;
      if (session.refusal) got.refusal = session.refusal.reason;
      assert.deepEqual({ line: line + 1, ...got }, { line: line + 1, ...result });
    }
    assert.deepEqual([session.epoch, session.refusal?.reason], [2, "removed"]);
  });
}
