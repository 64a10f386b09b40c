export const NONE = new Uint8Array(0);
export const MAX_UINT32 = 0xffffffff;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
export const toUtf8 = (text: string) => new TextEncoder().encode(text);
export const fromUtf8 = (bytes: Uint8Array) => decoder.decode(bytes);
export const viewOf = (b: Uint8Array) => new DataView(b.buffer, b.byteOffset, b.length);
export const equal = (a: Uint8Array, b: Uint8Array) => a.length === b.length && a.every((v, i) => v === b[i]);

/** Appends a varint. It divides, as shifts stop at 32 bits. */
export function putNumber(out: number[], n: number): void {
  for (; n >= 128; n = Math.floor(n / 128)) out.push((n % 128) | 128);
  out.push(n);
}

export function putSized(out: number[], data: Uint8Array): void {
  putNumber(out, data.length);
  out.push(...data);
}

/** Throws at anything that is cut short or over its limit. */
export class Reader {
  at = 0;

  constructor(readonly bytes: Uint8Array) {}

  get left(): number {
    return this.bytes.length - this.at;
  }

  byte(): number {
    if (this.left === 0) throw new Error("the bytes are cut short");
    return this.bytes[this.at++];
  }

  number(limit: number): number {
    for (let n = 0, scale = 1; scale < 2 ** 70; scale *= 128) {
      const b = this.byte();
      n += (b & 127) * scale;
      if (n > limit) break;
      if (b < 128) return n;
    }
    throw new Error(`a number is over its limit of ${limit}`);
  }

  take(n: number): Uint8Array {
    if (n > this.left) throw new Error("the bytes are cut short");
    this.at += n;
    return this.bytes.subarray(this.at - n, this.at);
  }

  sized(limit: number): Uint8Array {
    return this.take(this.number(limit));
  }
}
