import { readFileSync } from "node:fs";

export const bytes = (base64 = "") => new Uint8Array(Buffer.from(base64, "base64"));
export const base64 = (data: Uint8Array | number[]) => Buffer.from(data).toString("base64");

/** The rows of a file that tests/typescript writes from the Go client's behaviour. */
export function vectors(name: string) {
  const text = readFileSync(new URL(`../test/vectors/${name}.jsonl`, import.meta.url), "utf8");
  return text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

/** Returns a source of whole numbers below a bound. */
export function random(seed: number): (bound: number) => number {
  let state = Math.imul(seed, 0x9e3779b1);
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}
