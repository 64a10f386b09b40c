import { fromUtf8, NONE, viewOf } from "../bytes.js";
import type { Move } from "../game.js";
import type { Spec } from "../gen/tickmesh/v1/match_pb.js";
import type { PublicSetup } from "../gen/tickmesh/v1/player_pb.js";
import * as abi from "./abi.js";

/** The work of one call, and its stack. The module counts both down, and traps at zero. */
const BUDGET = 400_000_000n;
const STACK = 65_536;
const MAX_LOG = 4096;
const FAULTS = ["trapped", "ran out of work", "ran out of stack", "ran out of memory"];

/** @external */
interface Exports {
  memory: WebAssembly.Memory;
  tm_start(): number;
  tm_buffer(size: number): number;
  tm_call(call: number, size: number): number;
  tm_work: WebAssembly.Global;
  tm_stack: WebAssembly.Global;
  tm_fault: WebAssembly.Global;
}

/** A running copy of a module. Once it has trapped, every call throws. */
export class Instance {
  readonly features: number;
  readonly #exports: Exports;
  #logged = "";
  #buffer = 0;
  #room = -1;
  #failure: Error | undefined;

  constructor(module: WebAssembly.Module) {
    const log = (at: number, size: number) => {
      if (this.#logged.length < MAX_LOG)
        this.#logged += fromUtf8(this.#memory(at).subarray(0, Math.min(size >>> 0, MAX_LOG)));
    };
    this.#exports = new WebAssembly.Instance(module, { tickmesh: { log } }).exports as unknown as Exports;
    this.#run(this.#exports.tm_start);
    const description = this.call(abi.DESCRIBE);
    if (description.i32() !== 1) throw new Error("the module is for a newer client");
    this.features = description.i32();
  }

  #memory(from: number): Uint8Array {
    return new Uint8Array(this.#exports.memory.buffer, from >>> 0);
  }

  #run(call: () => number): number {
    if (this.#failure) throw this.#failure;
    const { tm_work, tm_stack, tm_fault } = this.#exports;
    tm_work.value = BUDGET;
    tm_stack.value = STACK;
    this.#logged = "";
    try {
      return call();
    } catch (cause) {
      this.#failure = new Error(`the module ${FAULTS[tm_fault.value]}: ${this.#logged || cause}`, { cause });
      throw this.#failure;
    }
  }

  call(call: number, request: abi.Request = NONE): abi.Reply {
    const size = abi.sizeOf(request);
    if (size > this.#room) {
      this.#room = size + (size >> 2) + 1024;
      this.#buffer = this.#run(() => this.#exports.tm_buffer(this.#room));
    }
    abi.write(this.#memory(this.#buffer), 0, request);
    const reply = this.#memory(this.#run(() => this.#exports.tm_call(call, size)));
    const body = reply.subarray(8, 8 + viewOf(reply).getUint32(4, true));
    if (viewOf(reply).getUint32(0) !== 0) throw new Error(fromUtf8(body.subarray(0, MAX_LOG)));
    return new abi.Reply(body);
  }
}

/** Returns the module's movement in a zone, if it has any. */
export function moveOf(module: WebAssembly.Module, spec: Spec, sent: PublicSetup | undefined): Move | undefined {
  const start = () => {
    const instance = new Instance(module);
    const setup = { ...spec, seed: 0n, zones: [], options: sent?.options ?? NONE };
    if (instance.features & abi.HAS_NEW_MOVE) instance.call(abi.NEW_MOVE, abi.setupRequest(setup, sent?.level ?? NONE));
    return instance;
  };
  let instance = start();
  if (!(instance.features & (abi.HAS_MOVE | abi.HAS_NEW_MOVE))) return undefined;
  return (avatar, controls) => {
    const request = abi.moveRequest(avatar, controls, spec.tick);
    let reply: abi.Reply;
    try {
      reply = instance.call(abi.MOVE, request);
    } catch {
      instance = start(); // a heap that has filled up is no fault of this move
      reply = instance.call(abi.MOVE, request);
    }
    delete avatar.more;
    delete avatar.private;
    delete avatar.text;
    Object.assign(avatar, reply.entity(avatar.owner));
  };
}
