import assert from "node:assert/strict";
import { test } from "node:test";
import { NOBODY } from "../src/index.js";
import { ABSENT, COMMAND, JOIN, PRESENT } from "../src/packing.js";
import { packMessage, stateHash } from "../src/relay/messages.js";
import { random } from "./util.js";
import { type Player, tally, Zone } from "./zone.js";

const shoot = (zone: Zone, p: Player) => p.session.actions.command(zone.now, Uint8Array.of(1), false);
const press = (zone: Zone, p: Player) => p.session.actions.input(zone.now, { buttons: zone.tick });
const kinds = (p: Player) => [...new Set(p.desyncs.map((d) => d.kind))];

function begin(players: number, zone = new Zone()): [Zone, ...Player[]] {
  const joined = Array.from({ length: players }, (_, seat) => zone.join(seat));
  zone.run(30, () => joined.map((p) => press(zone, p)));
  return [zone, ...joined];
}

function assertAgreed(zone: Zone, players: Player[], message?: string): void {
  assert.equal(players[0].sealed?.tick, zone.tick, message);
  for (const p of players) assert.deepEqual(p.sealed, players[0].sealed, message);
}

test("an action shows at once, and a true guess costs no rollback", () => {
  const zone = new Zone();
  const [ann, bob] = [zone.join(0), zone.join(1)];
  zone.run(2);
  shoot(zone, ann);
  assert.equal(ann.session.state(zone.now)?.commands, 1);
  assert.equal(bob.session.state(zone.now)?.commands, 0);
  const rollbacks = () => [ann, bob].map((p) => p.session.replica?.rollbacks ?? 0);
  const before = rollbacks();
  zone.run(60);
  assert.deepEqual(rollbacks(), [before[0], before[1] + 1]);
  assertAgreed(zone, [ann, bob]);
  assert.equal(ann.sealed?.commands, 1, "the game has seen the clients' own commands");
  assert.deepEqual([ann.events.length, bob.events.length], [1, 1]);
});

test("a late joiner gets a large state in chunks, at the documented rate", () => {
  const [zone, ann] = begin(1, new Zone(tally(80_000)));
  const bob = zone.join(1);
  zone.run(240);
  assert.equal(bob.session.state(zone.now), undefined);
  zone.run(60);
  assertAgreed(zone, [ann, bob]);
});

test("the first player of a running match needs nobody, and one beside a bot only waits", () => {
  const zone = new Zone();
  zone.run(20);
  const ann = zone.join(0);
  zone.run(1);
  assertAgreed(zone, [ann]);
  zone.leave(ann);
  zone.mark(5, JOIN);
  zone.run(5);
  const [bob, cid] = [zone.join(1), zone.join(2)];
  zone.run(100);
  assertAgreed(zone, [bob, cid]);
  assert.deepEqual([bob.sealed?.seats, bob.desyncs], [[5, 1, 2], []]);
});

test("a newcomer does not start the game anew while an absent player may have it", () => {
  const [zone, ann] = begin(1);
  shoot(zone, ann);
  zone.run(10);
  ann.link = undefined;
  zone.mark(0, ABSENT);
  const bob = zone.join(1);
  zone.run(300);
  assert.equal(bob.session.state(zone.now), undefined);
  zone.welcome(ann);
  zone.mark(0, PRESENT);
  zone.run(100);
  assertAgreed(zone, [ann, bob]);
  assert.equal(bob.sealed?.commands, 1);
});

test("a failover needs no transfer, and what was void happens once", () => {
  const [zone, ann, bob] = begin(2);
  zone.run(10, () => shoot(zone, ann));
  zone.fail();
  zone.run(12);
  zone.welcome(ann);
  zone.welcome(bob);
  assert.deepEqual([ann.session.relay?.missing, bob.session.relay?.missing], [0, 0]);
  zone.run(60);
  assertAgreed(zone, [ann, bob]);
  assert.deepEqual([ann.sealed?.commands, ann.desyncs, bob.desyncs], [10, [], []]);
});

test("a player who missed the others' actions goes on drawing, and takes their state", () => {
  const [zone, ann, bob] = begin(2);
  ann.link = undefined;
  zone.run(250, () => shoot(zone, bob));
  zone.welcome(ann);
  assert.equal(ann.session.state(zone.now)?.commands, 0);
  zone.run(4);
  assertAgreed(zone, [ann, bob]);
  assert.deepEqual([ann.sealed?.commands, ann.desyncs], [250, []]);
});

test("when all have missed something, the zone's history brings it to the game", () => {
  for (const failover of [false, true]) {
    const [zone, ann, bob] = begin(2);
    zone.keeps = 1500;
    ann.link = undefined;
    zone.run(10, () => shoot(zone, bob));
    bob.link = undefined;
    zone.mark(7, JOIN);
    zone.run(100, () => zone.mark(NOBODY, COMMAND));
    zone.run(10);
    if (failover) zone.fail();
    zone.welcome(ann);
    zone.welcome(bob);
    assert.deepEqual([ann.session.relay?.missing, bob.session.relay?.missing], [0, 0]);
    zone.run(100);
    assertAgreed(zone, [ann, bob]);
    assert.deepEqual([ann.sealed?.commands, ann.sealed?.seats, kinds(ann), kinds(bob)], [110, [0, 1, 7], [], []]);
  }
});

test("a state that JSON would change fails with the cause", () => {
  for (const value of [new Map(), new Set(), new Int32Array(1), new Date(0), Infinity, Number.NaN, [undefined]]) {
    const game = tally();
    const zone = new Zone({ ...game, init: (setup) => ({ ...game.init(setup), extra: { value } }) });
    assert.throws(() => begin(1, zone), { reason: "game_failed", message: /at "(value|0)", which JSON does not keep/ });
  }
});

test("when all have missed more than the zone keeps, the one who missed least says so and leads", () => {
  const [zone, ann, bob] = begin(2);
  ann.link = undefined;
  zone.run(10, () => shoot(zone, bob));
  bob.link = undefined;
  zone.mark(7, JOIN);
  zone.run(3);
  zone.welcome(ann);
  zone.welcome(bob);
  zone.run(100);
  assertAgreed(zone, [ann, bob]);
  assert.deepEqual([ann.sealed?.commands, ann.sealed?.seats, kinds(ann), kinds(bob)], [10, [0, 1, 7], [], ["gap"]]);
});

test("the majority heals a corrupted player, whatever its seat", () => {
  const [zone, ann, bob, cid] = begin(3);
  const [healthy] = begin(3);
  ann.corrupt = true;
  for (const z of [zone, healthy]) z.run(100);
  assertAgreed(zone, [healthy.players[0], ann, bob, cid]);
  assert.deepEqual(bob.desyncs[0], { kind: "player", tick: 50, seat: 0 });
});

test("a spectator gets the state without asking", () => {
  const [zone, ann] = begin(2);
  const spectator = zone.join(NOBODY);
  zone.run(130);
  assertAgreed(zone, [ann, spectator]);
  assert.throws(() => shoot(zone, spectator), { reason: "invalid" });
});

test("a state that does not load is passed over", () => {
  const [zone, ann, bob] = begin(2);
  const cid = zone.join(2);
  zone.run(1);
  const data = Uint8Array.of(123);
  const { tick } = zone;
  const chunk = { tick, zone: ann.session.relay?.hashAt(tick) ?? 0, hash: stateHash(data), size: 1, offset: 0, data };
  ann.session.actions.command(zone.now, packMessage({ kind: "chunk", ...chunk }), false);
  zone.run(60);
  assertAgreed(zone, [ann, bob, cid]);
});

test("a game that throws fails with the cause", () => {
  const failing = new Zone({ ...tally(), step: () => assert.fail("no rules") });
  assert.throws(() => begin(1, failing), { reason: "game_failed", message: /no rules/ });
});

test("after any run of outages, the players come to agree", () => {
  for (let seed = 1; seed <= 10; seed++) {
    const r = random(seed);
    const [zone, ...players] = begin(2, new Zone(tally(r(3) * 1500)));
    zone.keeps = [0, 8, 1500][seed % 3];
    let joinedAt = 0;
    zone.run(200, () => {
      const p = players[r(players.length)];
      const dice = r(100);
      if (!p.link && dice < 40) zone.welcome(p);
      else if (dice < 50) [press, shoot][r(2)](zone, p);
      else if (dice < 55) p.link = undefined;
      else if (dice < 57 && zone.tick > joinedAt + 6) zone.fail();
      else if (dice === 57) p.corrupt = true;
      else if (dice === 58 && players.length < 5) {
        players.push(zone.join(players.length));
        joinedAt = zone.tick;
      }
    });
    for (const p of players) if (!p.link) zone.welcome(p);
    zone.run(250);
    assertAgreed(zone, players, `seed ${seed}`);
    assert.deepEqual(players[0].sealed?.seats.toSorted(), [...players.keys()], `seed ${seed}`);
    assert.ok(!players.flatMap(kinds).includes("zone"), `seed ${seed}`);
  }
});
