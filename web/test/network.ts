import type { TestContext } from "node:test";
import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { putSized } from "../src/bytes.js";
import { DownSchema, type NoticeSchema, UpdateSchema } from "../src/gen/tickmesh/v1/player_pb.js";
import { connect, type Options } from "../src/index.js";
import { NOBODY_SEATED } from "./zone.js";

const WELCOME = { epoch: 1, spec: { mode: "bucket", tick: 40_000n }, status: { phase: 2 }, snapshot: NOBODY_SEATED };

/** Sockets whose other ends the test plays, on a clock that it moves. */
export function network(t: TestContext) {
  let now = 0;
  t.mock.timers.enable({ apis: ["setTimeout"] });
  t.mock.method(performance, "now", () => now);
  const sockets: Fake[] = [];

  class Fake extends EventTarget {
    binaryType = "";
    bufferedAmount = 0;
    sent: Uint8Array[] = [];
    closed = false;
    /** Whether its node answers. */
    alive = false;
    #offset = 0;

    constructor(readonly url: string) {
      super();
      sockets.push(this);
    }

    send(data: Uint8Array) {
      this.sent.push(data);
    }

    close() {
      this.closed = true;
    }

    fire(type: string, values = {}) {
      this.dispatchEvent(Object.assign(new Event(type), values));
    }

    down(values: MessageInitShape<typeof DownSchema>) {
      this.fire("message", { data: toBinary(DownSchema, create(DownSchema, values)).slice().buffer });
    }

    notify(body: MessageInitShape<typeof NoticeSchema>["body"]) {
      this.update({ notice: { body } });
    }

    update(values: MessageInitShape<typeof UpdateSchema>) {
      const data: number[] = [];
      putSized(data, toBinary(UpdateSchema, create(UpdateSchema, values)));
      this.down({ offset: BigInt(this.#offset), data: new Uint8Array(data) });
      this.#offset += data.length;
    }

    accept() {
      this.alive = true;
      this.fire("open");
      this.notify({ case: "welcome", value: WELCOME });
      this.supply(false);
    }

    supply(move: boolean) {
      const tokens = [Uint8Array.of(2), Uint8Array.of(3)];
      this.notify({ case: "spares", value: { tokens, move, websockets: ["a", "b", "c"] } });
    }
  }

  const pass = (ms: number) => {
    for (let i = 0; i < ms; i += 5) {
      now += 5;
      t.mock.timers.tick(5);
      if (now % 50 === 0) for (const s of sockets) if (s.alive) s.down({ offset: 0n });
    }
  };
  const freeze = (ms: number) => {
    now += ms;
  };
  const dial = (options: Options<unknown> = {}) =>
    connect({ token: "AQ==", websocket: ["a", "b"] }, { ...options, WebSocket: Fake as never });
  const enter = (options?: Options<unknown>) => {
    const connecting = dial(options);
    sockets[0].accept();
    return connecting;
  };
  return { sockets, pass, freeze, dial, enter };
}
