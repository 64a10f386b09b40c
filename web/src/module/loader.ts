import type { ModuleChunk } from "../gen/tickmesh/v1/player_pb.js";
import type { Gateway } from "../zone.js";
import { compiled, hex, loadFetched, loadStored } from "./cache.js";

const MAX_CHUNKS = 8192;

/**
 * Gets the module of a session's match: from memory, from the browser's cache, or from the gateway. A connection
 * brings a module only once, so loading goes on through a zone that has no use for it.
 */
export class ModuleLoader {
  /** Whether the last Welcome had a use for a module that was not ready. */
  awaited = false;
  /** The hash to ask the gateway for. */
  fetch: Uint8Array | undefined;
  #hash = "";
  #module: WebAssembly.Module | undefined;

  /** Both are called later. */
  constructor(
    readonly ready: () => void,
    readonly failed: (cause: unknown) => void,
  ) {}

  /** Returns a module that is ready, or else starts to load it. With an empty hash, it awaits none. */
  find(hash: Uint8Array): WebAssembly.Module | undefined {
    const name = hex(hash);
    if (name && name !== this.#hash) {
      this.#hash = name;
      this.fetch = undefined;
      this.#module = compiled.get(name);
      if (!this.#module) this.#finish(hash, loadStored(name));
    }
    this.awaited = !!name && !this.#module;
    return name ? this.#module : undefined;
  }

  #finish(hash: Uint8Array, loading: Promise<WebAssembly.Module | undefined>): void {
    loading.then(
      (module) => {
        if (hex(hash) !== this.#hash || this.#module) return;
        this.#module = module;
        this.fetch = module ? undefined : hash;
        if (module && this.awaited) this.ready();
      },
      (cause) => hex(hash) === this.#hash && this.failed(cause),
    );
  }

  /** Each connection collects its own copy, since nodes may compress a module differently. */
  take(conn: Gateway, { hash, data, last }: ModuleChunk): void {
    const name = hex(hash);
    const chunks = conn.download?.[0] === name ? conn.download[1] : [];
    if (chunks.push(data) > MAX_CHUNKS) throw new Error("a module is over the limit");
    conn.download = last ? undefined : [name, chunks];
    if (last) this.#finish(hash, loadFetched(name, chunks));
  }
}
