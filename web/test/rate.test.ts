import assert from "node:assert/strict";
import { test } from "node:test";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { GatewayConn } from "../src/gateway.js";
import { DownSchema, UpdateSchema, UpSchema } from "../src/gen/tickmesh/v1/player_pb.js";
import { Session } from "../src/session.js";
import { MS } from "../src/time.js";

// A tick of match time has whole microseconds, and the zone moves the origin on by the rest.
for (const hertz of [60, 128]) {
  test(`at ${hertz} Hz the client's tick keeps to the wall clock for an hour`, () => {
    const tick = Math.floor(1e6 / hertz);
    const session = new Session(1n, {});
    let now = 0;
    let ping = 0;
    const link = new GatewayConn(session, now, (payload) => {
      ping = fromBinary(UpSchema, payload).ping?.id ?? 0;
    });
    const value = {
      epoch: 1,
      spec: { mode: "bucket", tick: BigInt(tick), stateReplication: true },
      status: { phase: 2 },
    };
    session.update(now, link, create(UpdateSchema, { notice: { body: { case: "welcome", value } } }));
    for (let second = 1; second <= 3600; second++) {
      now = second * 1000 * MS;
      link.flush(now);
      const origin = BigInt(second * (1e6 - hertz * tick));
      const pong = { id: ping, arrived: BigInt(second * 1e6), epoch: 1, origin };
      link.receive(now, toBinary(DownSchema, create(DownSchema, { pong })));
    }
    const ticks = (session.stamp(now) ?? 0) / (tick * (MS / 1000));
    assert.ok(Math.abs(ticks - 3600 * hertz) < 0.1, `it is at tick ${ticks}`);
  });
}
