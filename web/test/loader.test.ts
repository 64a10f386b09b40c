import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { setImmediate as turn } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { NONE } from "../src/bytes.js";
import { compiled } from "../src/module/cache.js";
import { ModuleLoader } from "../src/module/loader.js";

/** A loader that has found no copy of an empty module, whose custom section has a name of its own. */
async function fetching(name: number) {
  const code = Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0, 0, 2, 1, name);
  const hash = new Uint8Array(createHash("sha256").update(code).digest());
  const told: string[] = [];
  const loader = new ModuleLoader(
    () => told.push("ready"),
    (cause) => told.push(`${cause}`),
  );
  assert.equal(loader.find(hash), undefined);
  while (!loader.fetch) await turn();
  const send = (bytes = code) => loader.take({} as never, { hash, data: gzipSync(bytes), last: true } as never);
  return { loader, hash, told, send };
}

test("a module that arrives in a zone with no use for it is there for the next", async () => {
  const { loader, hash, told, send } = await fetching(97);
  loader.find(NONE);
  assert.equal(loader.awaited, false);
  for (send(); loader.fetch; ) await turn();
  assert.ok(loader.find(hash));
  assert.deepEqual(told, []);
});

test("a client keeps its module when others push it out of the page's memory", async () => {
  const { loader, hash, told, send } = await fetching(98);
  for (send(); told.length === 0; ) await turn();
  compiled.clear();
  assert.ok(loader.find(hash));
  assert.deepEqual(told, ["ready"]);
});

test("a module with another hash is refused", async () => {
  const { loader, hash, told, send } = await fetching(99);
  for (send(Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0)); told.length === 0; ) await turn();
  assert.match(told[0], /does not have the hash/);
  assert.equal(loader.find(hash), undefined);
});
