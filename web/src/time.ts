// Inside the client, times are whole nanoseconds, as in Go, so that both clients round alike.
export const US = 1e3;
export const MS = 1e6;
export const SECOND = 1e9;

export const fromMicros = (us: bigint | number) => Number(us) * US;
export const toMicros = (t: number) => Math.trunc(t / US);
export const clamp = (v: number, low: number, high: number) => Math.min(Math.max(v, low), high);
/** A duration for a 32-bit field of the wire. */
export const span = (d: number) => clamp(toMicros(d), 0, 0xffffffff);
