import assert from "node:assert/strict";
import { test } from "node:test";
import { create } from "@bufbuild/protobuf";
import { decode, encode } from "../src/codec.js";
import { type Entity, NOBODY } from "../src/game.js";
import { GatewayConn } from "../src/gateway.js";
import * as fields from "../src/gen/fields.js";
import { type Direct, PositionSchema } from "../src/gen/tickmesh/v1/mesh_pb.js";
import { UpdateSchema } from "../src/gen/tickmesh/v1/player_pb.js";
import { RemoteAvatar } from "../src/mesh/avatar.js";
import { COMMAND, DROPPED, entry, parseEntries, putEntry } from "../src/packing.js";
import { Session } from "../src/session.js";
import { MS } from "../src/time.js";
import { onRelay, Team } from "./team.js";
import { random } from "./util.js";
import { tally, Zone } from "./zone.js";

test("a mate's command is guessed before the zone shows it, and only once", () => {
  const { zone, ann, bob, team, run } = onRelay();
  for (let n = 1; n <= 80; n++) {
    ann.session.actions.command(zone.now, Uint8Array.of(n), false);
    for (const a of ann.session.actions.pending) a.transmitted = true;
    team.step();
    assert.equal(bob.session.state(zone.now)?.commands, n);
    assert.equal(bob.sealed?.commands, n - 1);
    run(1 + (n % 3));
    assert.equal(bob.session.state(zone.now)?.commands, n);
  }
  assert.deepEqual(bob.sealed, ann.sealed);
});

test("a link that falls silent is ended, and made again", () => {
  const { zone, team, mates, run } = onRelay();
  const direct = () => mates.map((m) => m.info(zone.now).mates[0].direct);
  assert.deepEqual(direct(), [true, true]);
  team.carry = () => undefined;
  run(80);
  assert.deepEqual([...direct(), team.members[0].calls.length], [false, false, 0]);
  team.carry = (message) => message;
  run(80);
  assert.deepEqual(direct(), [true, true]);
});

test("a mate who is not accepted is given no address", () => {
  const { zone, team, mates, run } = onRelay({ accept: (player) => player !== "p1" });
  run(200);
  assert.deepEqual([...new Set(team.endpoints)], [1]);
  assert.equal(mates[0].info(zone.now).received, 0);
});

test("damaged messages change no sealed tick", () => {
  const { zone, ann, bob, team, run } = onRelay();
  const next = random(1);
  team.carry = (message) => message.map((b, i) => (i > 5 && next(12) === 0 ? next(256) : b));
  for (let n = 0; n < 500; n++) {
    ann.session.actions.input(zone.now, { buttons: n });
    for (const a of ann.session.actions.pending) a.transmitted = true;
    run(1);
  }
  assert.deepEqual([bob.sealed, bob.desyncs], [ann.sealed, []]);
});

test("actions are packed as a frame has them", () => {
  const entries = [
    entry({ tick: 2, seat: 200, buttons: 5, data: new Uint8Array(9) }),
    entry({ tick: 30, seat: 200, kind: DROPPED, reason: 2 }),
    entry({ tick: 31, seat: 200, kind: COMMAND, key: true, rewind: 3, data: Uint8Array.of(7) }),
  ];
  const packed: number[] = [];
  for (const e of entries) putEntry(packed, 31, e);
  assert.deepEqual(parseEntries(31, new Uint8Array(packed)), entries);
});

test("a mate is drawn where it says, if the zone's state allows that", () => {
  let now = 0;
  let speed = 10;
  const zero = { x: 0, y: 0, z: 0 };
  const avatar = (id: number): Entity => {
    return {
      id,
      kind: 1,
      owner: id,
      pos: zero,
      vel: zero,
      acc: zero,
      angle: 0,
      teleports: 0,
      avatar: true,
      fields: [],
    };
  };
  const team = new Team(() => now);
  const [ann, bob] = [0, 1].map((seat) => {
    const session = new Session<unknown>(1n, { move: (e, { buttons }) => (e.pos.x += buttons * speed) });
    const link = new GatewayConn(session, now, () => {});
    link.clock.add(now, now, now, now);
    const spec = { mode: "timewarp", tick: 40_000n, window: 400_000n, stateReplication: true };
    const body = { case: "welcome" as const, value: { spec, seat, epoch: 1, status: { phase: 2 } } };
    session.update(now, link, create(UpdateSchema, { notice: { body } }));
    return { session, mates: team.add(session, { speed: 250 }) };
  });
  // The zone is three ticks behind, and never moves ann.
  const run = (ticks: number) => {
    for (let n = 0; n < ticks; n++) {
      now += 40 * MS;
      for (const { session } of [ann, bob]) session.view?.add(now, now / (40 * MS) - 3, [avatar(0), avatar(1)], 0);
      team.step();
      bob.session.view?.draw(now);
    }
    return Math.round(bob.session.view?.draw(now)[0].x ?? Number.NaN);
  };
  assert.equal(run(20), 0);
  ann.session.actions.input(now, { buttons: 1 });
  assert.ok(run(3) > 0, "bob waits for the zone");
  assert.equal(bob.mates.info(now).implausible, 0);
  const { positions } = bob.mates.info(now);
  ann.session.secret = true;
  run(2);
  assert.equal(bob.mates.info(now).positions, positions, "a secret avatar's position has left its player");
  ann.session.secret = false;
  speed = 1000;
  assert.equal(run(50), 0);
  assert.ok(bob.mates.info(now).implausible > 20);
});

test("a hint that makes the game throw is dropped, and no more are taken", () => {
  const game = tally();
  let faults = 0;
  const step: typeof game.step = (state, s) => {
    game.step(state, s);
    if (s.commands.some((c) => c.data[0] === 13)) throw new Error(`fault ${++faults}`);
  };
  const { zone, ann, bob, team, run } = onRelay({}, new Zone({ ...game, step }));
  team.carry = (message) => {
    const d = decode(fields.Direct, message) as Direct;
    if (!d.inputs) return message;
    const [base, packed] = [zone.tick + 1, [] as number[]];
    putEntry(packed, base, entry({ tick: base, seat: 0, kind: COMMAND, data: Uint8Array.of(13) }));
    const inputs = { ...d.inputs, base, entries: new Uint8Array(packed) };
    return encode(fields.Direct, { version: 1, at: d.at, inputs });
  };
  for (let n = 0; n < 20; n++) {
    run(1);
    team.step();
    assert.equal(bob.session.state(zone.now)?.commands, 0);
  }
  assert.deepEqual([faults, bob.sealed], [1, ann.sealed]);
  bob.session.actions.command(zone.now, Uint8Array.of(13), false);
  assert.throws(() => bob.session.state(zone.now), { reason: "game_failed" });
});

test("a mate without a seat moves only its ownerless avatar, while that is in sight", () => {
  const remote = new RemoteAvatar();
  const entity = (id: number, owner: number) =>
    ({ id, owner, avatar: true, teleports: 0, pos: { x: 0, y: 0, z: 0 } }) as Entity;
  const place = (seat: number, owner: number) => {
    const view = { newest: [entity(7, owner)], newestTick: 0, config: { tick: 40 * MS } };
    const session = { view, status: { phase: 2 }, seat: 0, tolerance: 0, time: () => 0 };
    return remote.place(session as unknown as Session<unknown>, 0, seat, create(PositionSchema, { entity: 7 }), 0, 1);
  };
  assert.deepEqual([place(1, 1), place(NOBODY, 2)], [true, false]);
  remote.watch(500 * MS, [entity(8, 0)]);
  assert.equal(place(NOBODY, NOBODY), true);
  remote.watch(1000 * MS, [entity(8, 0)]);
  assert.equal(place(NOBODY, NOBODY), undefined);
});

test("an accept that throws refuses the mate, and is no fault of the gateway's", (t) => {
  const later = t.mock.method(globalThis, "queueMicrotask", () => {});
  const { team, run } = onRelay({ accept: () => assert.fail("no list of friends") });
  run(100);
  assert.deepEqual([...new Set(team.endpoints)], [1]);
  assert.equal(later.mock.callCount(), 1);
  assert.throws(later.mock.calls[0].arguments[0] as () => void, /no list of friends/);
});
