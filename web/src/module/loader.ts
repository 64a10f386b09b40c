import { equal } from "../bytes.js";
import type { ModuleChunk } from "../gen/tickmesh/v1/player_pb.js";
import type { Gateway } from "../zone.js";
import { compiled, hex, loadFetched, loadStored } from "./cache.js";

const MAX_CHUNKS = 8192;

/** Gets the module of a session's match: from memory, from the browser's cache, or from the gateway. */
export class ModuleLoader {
  /** The hash of a module that no Welcome has found ready yet. */
  awaited: Uint8Array | undefined;
  fetching = false;

  /** Both are called later, while the module is still awaited. */
  constructor(
    readonly ready: () => void,
    readonly failed: (cause: unknown) => void,
  ) {}

  /** Returns a module that is ready, or else starts to load it. With no hash, it awaits none. */
  find(hash: Uint8Array | undefined): WebAssembly.Module | undefined {
    const module = hash && compiled.get(hex(hash));
    if (hash && !module && this.#awaits(hash)) return undefined;
    this.awaited = module ? undefined : hash;
    this.fetching = false;
    if (hash && !module) this.#finish(hash, loadStored(hex(hash)));
    return module;
  }

  #awaits(hash: Uint8Array): boolean {
    return !!this.awaited && equal(hash, this.awaited);
  }

  #finish(hash: Uint8Array, loading: Promise<unknown>): void {
    loading.then(
      (found) => {
        if (this.#awaits(hash) && found === false) this.fetching = true;
        else if (this.#awaits(hash)) this.ready();
      },
      (cause) => this.#awaits(hash) && this.failed(cause),
    );
  }

  /** Each connection collects its own copy, since nodes may compress a module differently. */
  take(conn: Gateway, chunk: ModuleChunk): void {
    const { hash } = chunk;
    const chunks = [...(conn.chunks && equal(conn.chunks[0].hash, hash) ? conn.chunks : []), chunk];
    if (chunks.length > MAX_CHUNKS) throw new Error("a module is over the limit");
    conn.chunks = chunk.last ? undefined : chunks;
    if (!chunk.last || !this.fetching || !this.#awaits(hash)) return;
    this.fetching = false;
    const parts = chunks.map((c) => c.data);
    this.#finish(hash, loadFetched(hex(hash), parts));
  }
}
