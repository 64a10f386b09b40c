import { decode, encode } from "../src/codec.js";
import { TickmeshError } from "../src/error.js";
import * as fields from "../src/gen/fields.js";
import type { MeshUp } from "../src/gen/tickmesh/v1/mesh_pb.js";
import type { Up } from "../src/gen/tickmesh/v1/player_pb.js";
import type { Internals } from "../src/internals.js";
import type { Call } from "../src/mesh/channel.js";
import { Mates } from "../src/mesh/mates.js";
import type { MeshOptions } from "../src/mesh.js";
import { parseEntries } from "../src/packing.js";
import type { Session } from "../src/session.js";
import { encodeUp } from "../src/wire.js";
import { Zone } from "./zone.js";

export const ENDPOINT = { ufrag: "u", password: "p", fingerprint: new Uint8Array(32), candidates: [] };

export function internals(session: Session<unknown>, clock: () => number): Internals {
  return { session, clock, step() {}, encode, encodeUp, decode, parseEntries, TickmeshError };
}

export const meshUp = (payload: Uint8Array) => decode(fields.MeshUp, (decode(fields.Up, payload) as Up).mesh) as MeshUp;

/** Gives sessions meshes, with a node and links that take no time. */
export class Team {
  readonly members: { session: Session<unknown>; mates: Mates; calls: Call[] }[] = [];
  readonly endpoints: number[] = [];
  /** Changes or loses what goes over a link. */
  carry = (message: Uint8Array): Uint8Array | undefined => message;
  #queue: (() => void)[] = [];

  constructor(readonly clock: () => number) {}

  add(session: Session<unknown>, options: MeshOptions = {}): Mates {
    const visitor = this.members.length + 1;
    const calls: Call[] = [];
    const mates = new Mates(internals(session, this.clock), options, (_, call) => {
      calls.unshift(call);
      this.#queue.push(() => call.gathered(ENDPOINT));
      const send = (sent: Uint8Array) => {
        const message = this.carry(sent);
        if (message) this.#queue.push(() => this.members[2 - visitor].calls[0]?.receive(message));
      };
      return { connect() {}, close: () => calls.splice(calls.indexOf(call), 1), send };
    });
    Object.assign(session, { visitor });
    Object.assign(session.active ?? {}, { send: (payload: Uint8Array) => this.#fromPlayer(visitor, payload) });
    this.members.push({ session, mates, calls });
    return mates;
  }

  #fromPlayer(visitor: number, payload: Uint8Array): void {
    const { signal } = meshUp(payload);
    if (signal?.offer || signal?.answer) this.endpoints.push(visitor);
    const [to, about] = signal ? [signal.to, visitor] : [visitor, 3 - visitor];
    const mates = [{ visitor: about, seat: about - 1, player: `p${about}`, here: true, rank: signal ? 0 : 1 }];
    const down = encode(fields.MeshDown, { version: 1, mates, stun: ["node:1"], signal });
    this.#queue.push(() => this.members[to - 1].session.onMesh?.(this.clock(), down));
  }

  step(): void {
    for (const { session } of this.members) session.mesh?.step(this.clock());
    while (this.#queue.length > 0) this.#queue.shift()?.();
  }
}

export function onRelay(options?: MeshOptions, zone = new Zone()) {
  const [ann, bob] = [zone.join(0), zone.join(1)];
  const team = new Team(() => zone.now);
  const mates = [team.add(ann.session), team.add(bob.session, options)];
  const run = (ticks: number) => zone.run(ticks, () => team.step());
  run(10);
  return { zone, ann, bob, team, mates, run };
}
