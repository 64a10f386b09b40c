import assert from "node:assert/strict";
import { test } from "node:test";
import { create, fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { GatewayConn } from "../src/gateway.js";
import { type NoticeSchema, UpdateSchema, UpSchema } from "../src/gen/tickmesh/v1/player_pb.js";
import type { MatchEvent } from "../src/index.js";
import { Session } from "../src/session.js";

function rig() {
  const events: MatchEvent[] = [];
  const session = new Session(1n, { onEvent: (event) => events.push(event) });
  const open = () => {
    const sent: Uint8Array[] = [];
    const conn = new GatewayConn(session, 0, (payload) => sent.push(payload));
    const tell = (body: MessageInitShape<typeof NoticeSchema>["body"]) =>
      session.update(0, conn, create(UpdateSchema, { notice: { body } }));
    return { conn, sent, tell };
  };
  return { events, open, got: () => events.map((e) => `${e.zone}:${e.seq}`).join(" ") };
}

const key = (seq: number, zone = "") => ({ seq: BigInt(seq), kind: "line", zone });
const relayed = (...events: ReturnType<typeof key>[]) => ({ case: "relayed", value: { events } }) as const;

function welcome(zone: string, visit: number, last: number, ...events: ReturnType<typeof key>[]) {
  const spec = { zone, mode: "bucket", tick: 40_000n, stateReplication: true };
  return { case: "welcome", value: { spec, epoch: 1, visit, lastEvent: BigInt(last), events } } as const;
}

test("each zone's key events come once, whichever way they take", () => {
  const { open, got } = rig();
  const first = open();
  first.tell({ case: "relayed", value: { zones: ["main", "east"], heard: [4n, 7n] } });
  first.tell(welcome("main", 0, 5));
  first.tell(relayed(key(7, "east"), key(8, "east")));
  first.tell({ case: "departure", value: { visit: 0, accounted: true, events: [key(6, "main")] } });
  first.tell(welcome("east", 1, 9, key(8), key(9)));

  const second = open();
  second.conn.flush(0);
  const { hello } = fromBinary(UpSchema, second.sent[0]);
  assert.deepEqual([hello?.lastEvent, hello?.heard], [9n, [6n, 9n]]);
  second.tell(welcome("east", 1, 9));
  first.tell(relayed(key(12, "main"))); // it would leave a gap
  second.tell(relayed(key(6, "main"), key(11, "main"), key(12, "main")));
  assert.equal(got(), "east:8 main:6 east:9 main:11 main:12");
});

test("a private event says so, and names its team", () => {
  const { events, open } = rig();
  const { tell } = open();
  tell(welcome("", 0, 0));
  tell(welcome("", 0, 2, key(1), { ...key(2), ...{ to: { team: "red" } } }));
  const audiences = events.map((e) => `${e.private} ${e.team}`);
  assert.deepEqual(audiences, ["undefined undefined", "true red"]);
});
