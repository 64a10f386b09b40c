import { MAX_UINT32, NONE, putNumber, Reader } from "../bytes.js";
import { NOBODY } from "../game.js";
import { mix } from "../hash.js";
import { COMMAND, type Entry } from "../packing.js";

// Clients speak to each other in commands that the game never sees: the mark, a version, a kind,
// the kind's numbers as varints, and for a chunk its bytes.

const MARK = [0xff, 0x74, 0x6d];
const VERSION = 1;
export const MAX_STATE = 256 << 10;
/** The `missing` of a client that has nothing to go on. */
export const BLANK = MAX_UINT32;

const NUMBERS = {
  // `zone` is the zone's hash at the tick. It tells the tick from one that a failover has made void.
  hash: ["tick", "zone", "hash"],
  // `missing` is how many ticks the sender has had to guess at.
  ask: ["donor", "missing"],
  chunk: ["tick", "zone", "hash", "size", "offset"],
} as const;

type Kind = keyof typeof NUMBERS;
const KINDS = Object.keys(NUMBERS) as Kind[];

export type Message = {
  [K in Kind]: { kind: K; data?: Uint8Array } & Record<(typeof NUMBERS)[K][number], number>;
}[Kind];

export const isReserved = (data: Uint8Array) => MARK.every((b, i) => data[i] === b);
export const isMessage = (e: Entry) => e.kind === COMMAND && !e.key && e.seat !== NOBODY && isReserved(e.data);
export const stateHash = (bytes: Uint8Array) => bytes.reduce(mix, bytes.length) >>> 0;

export function packMessage(m: Message): Uint8Array {
  const out = [...MARK, VERSION, KINDS.indexOf(m.kind)];
  for (const name of NUMBERS[m.kind]) putNumber(out, m[name as keyof Message] as unknown as number);
  return new Uint8Array([...out, ...(m.data ?? NONE)]);
}

/** Any player can send anything, so what is malformed, or of another version, is passed over. */
export function parseMessage(data: Uint8Array): Message | undefined {
  const r = new Reader(data.subarray(MARK.length));
  try {
    const kind = r.byte() === VERSION ? KINDS[r.byte()] : undefined;
    if (!kind) return undefined;
    const numbers = NUMBERS[kind].map((name) => [name, r.number(name === "size" ? MAX_STATE : MAX_UINT32)]);
    return { kind, ...Object.fromEntries(numbers), data: r.take(r.left) };
  } catch {
    return undefined;
  }
}
