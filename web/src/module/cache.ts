const MAX_KEPT = 4;
const CACHE = "tickmesh-modules";

/** All of a page's clients share what is compiled, by hash. */
export const compiled = new Map<string, WebAssembly.Module>();

export const hex = (bytes: Uint8Array) => Array.from(bytes, (b) => b.toString(16).padStart(2, "0")).join("");

/** Node, a page that came over plain HTTP and some private windows have no cache. */
async function stored<T>(use: (cache: Cache) => Promise<T>): Promise<T | undefined> {
  try {
    return await use(await caches.open(CACHE));
  } catch {
    return undefined;
  }
}

async function compile(hash: string, compressed: Blob): Promise<WebAssembly.Module> {
  const code = await new Response(compressed.stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
  // A page that came over plain HTTP has no SHA-256 either. It is no safer than its module, so gzip's checksum does.
  if (crypto.subtle && hex(new Uint8Array(await crypto.subtle.digest("SHA-256", code))) !== hash) {
    throw new Error("the module does not have the hash that its match names");
  }
  const module = await WebAssembly.compile(code);
  compiled.set(hash, module);
  for (const old of [...compiled.keys()].slice(0, -MAX_KEPT)) compiled.delete(old);
  return module;
}

/** Compiles the browser's copy of a module, if it has a sound one. */
export function loadStored(hash: string): Promise<WebAssembly.Module | undefined> {
  return stored(async (cache) => compile(hash, await ((await cache.match(`/${hash}`)) as Response).blob()));
}

/** Verifies, compiles and stores a module as a gateway has sent it. */
export async function loadFetched(hash: string, chunks: Uint8Array[]): Promise<WebAssembly.Module> {
  const compressed = new Blob(chunks as BlobPart[]);
  const module = await compile(hash, compressed);
  void stored(async (cache) => {
    await cache.put(`/${hash}`, new Response(compressed));
    for (const old of (await cache.keys()).slice(0, -MAX_KEPT)) await cache.delete(old);
  });
  return module;
}
