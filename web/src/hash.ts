import { viewOf } from "./bytes.js";

const P1 = 0x9e3779b185ebca87n;
const P2 = 0xc2b2ae3d27d4eb4fn;
const P3 = 0x165667b19e3779f9n;
const P4 = 0x85ebca77c2b2ae63n;
const P5 = 0x27d4eb2f165667c5n;

const u64 = (v: bigint) => BigInt.asUintN(64, v);
const rotate = (v: bigint, by: bigint) => u64(v << by) | (u64(v) >> (64n - by));
const round = (sum: bigint, lane: bigint) => u64(rotate(sum + lane * P2, 31n) * P1);

/** XXH64 with seed 0: the hash of a zone's snapshots, and of relay's history. */
export function xxhash(bytes: Uint8Array): bigint {
  const view = viewOf(bytes);
  const size = bytes.length;
  let at = 0;
  let h = P5;
  if (size >= 32) {
    const v = [P1 + P2, P2, 0n, -P1];
    for (; at < size - (size % 32); at += 8) v[(at / 8) % 4] = round(v[(at / 8) % 4], view.getBigUint64(at, true));
    h = rotate(v[0], 1n) + rotate(v[1], 7n) + rotate(v[2], 12n) + rotate(v[3], 18n);
    for (const lane of v) h = u64((h ^ round(0n, lane)) * P1 + P4);
  }
  h += BigInt(size);
  for (; at + 8 <= size; at += 8) h = rotate(h ^ round(0n, view.getBigUint64(at, true)), 27n) * P1 + P4;
  for (; at + 4 <= size; at += 4) h = rotate(h ^ (BigInt(view.getUint32(at, true)) * P1), 23n) * P2 + P3;
  for (; at < size; at++) h = rotate(h ^ (BigInt(bytes[at]) * P5), 11n) * P1;
  h = u64(h);
  h = u64((h ^ (h >> 33n)) * P2);
  h = u64((h ^ (h >> 29n)) * P3);
  return h ^ (h >> 32n);
}

/** One step of the 32-bit hash of an entity, and of a game's state. */
export function mix(hash: number, word: number): number {
  const h = Math.imul(hash ^ word, 0x9e3779b1);
  return (h << 15) | (h >>> 17);
}
