import { NONE } from "./bytes.js";
import type { Entity, Globals } from "./game.js";
import { mix } from "./hash.js";

const MAX_NUMBERS = 32;
const MAX_TEXT = 64;

/** The part of an entity that most games leave empty. What is empty is absent, and lists end with no zero. */
export type Extras = Pick<Entity, "more" | "private" | "text">;

/** The part of an update's reader that extras need. */
interface Source {
  bits(n: number): number;
  golomb(k: number): number;
  difference(k: number): number;
  malformed(): Error;
}

function readNumbers(r: Source, from: number[] = []): number[] | undefined {
  const list = [...from];
  for (let i = -1, gap = r.golomb(0); gap !== 0; gap = r.golomb(0)) {
    i += gap;
    if (i >= MAX_NUMBERS) throw r.malformed();
    while (list.length <= i) list.push(0);
    list[i] = (list[i] + r.difference(2)) | 0;
  }
  while (list.at(-1) === 0) list.pop();
  return list.length > 0 ? list : undefined;
}

/** Reads a change, and returns what it makes of some extras. */
export function readExtras(r: Source, from: Extras = {}): Extras | undefined {
  const x = { more: readNumbers(r, from.more), private: readNumbers(r, from.private), text: from.text };
  if (r.bits(1)) {
    const length = r.golomb(3);
    if (length > MAX_TEXT) throw r.malformed();
    x.text = length > 0 ? Uint8Array.from({ length }, () => r.bits(8)) : undefined;
  }
  return x.more || x.private || x.text ? x : undefined;
}

export function hashExtras(hash: number, { more = [], private: own = [], text = NONE }: Extras): number {
  return [more.length, ...more, own.length, ...own, ...text].reduce(mix, hash);
}

/** Gives an entity its own copy of some extras. */
export function addExtras(e: Entity, x: Extras | undefined): Entity {
  if (x?.more) e.more = x.more.slice();
  if (x?.private) e.private = x.private.slice();
  if (x?.text) e.text = x.text.slice();
  return e;
}

/** The globals travel as extras, with their fields as `more`. */
export function globalsOf(x?: Extras): Globals {
  return { fields: Array.from({ length: MAX_NUMBERS }, (_, i) => x?.more?.[i] ?? 0), text: x?.text?.slice() ?? NONE };
}
