import { Reader } from "./bytes.js";

const WINDOW = 256 << 10;
const MAX_RUNS = 16;
const MAX_AHEAD = 4096;
const MAX_MESSAGE = 8 << 20;

/** The player's end of the reliable stream. A gateway skips what a slow socket has no room for. */
export class Stream {
  /** How many bytes have arrived without a gap. */
  received = 0;
  /** Pieces that wait for one that has not come, by offset. */
  readonly ahead: { offset: number; data: Uint8Array }[] = [];
  #buffer = new Uint8Array(0);
  #read = 0;
  #end = 0;

  /** Takes a piece, in any order and any number of times. It may keep the bytes. */
  add(offset: number, data: Uint8Array): void {
    const { ahead } = this;
    if (offset > this.received) {
      const i = ahead.findLastIndex((p) => p.offset <= offset);
      if (ahead[i]?.offset === offset) {
        if (data.length > ahead[i].data.length) ahead[i].data = data;
      } else if (offset < this.received + WINDOW && ahead.length < MAX_AHEAD && data.length > 0) {
        ahead.splice(i + 1, 0, { offset, data });
      }
      return;
    }
    this.#extend(offset, data);
    for (; ahead.length > 0 && ahead[0].offset <= this.received; ahead.shift()) {
      this.#extend(ahead[0].offset, ahead[0].data);
    }
  }

  #extend(offset: number, data: Uint8Array): void {
    const fresh = data.subarray(this.received - offset);
    if (this.#end + fresh.length > this.#buffer.length) {
      const unread = this.#buffer.subarray(this.#read, this.#end);
      this.#buffer = new Uint8Array(Math.max(2 * (unread.length + fresh.length), 4096));
      this.#buffer.set(unread);
      this.#read = 0;
      this.#end = unread.length;
    }
    this.#buffer.set(fresh, this.#end);
    this.#end += fresh.length;
    this.received += fresh.length;
  }

  /** Returns a copy of the next whole message, if there is one. */
  next(): Uint8Array | undefined {
    const r = new Reader(this.#buffer.subarray(this.#read, this.#end));
    if (r.left < 10 && r.bytes.every((b) => b >= 128)) return undefined; // its length is not all here
    const size = r.number(MAX_MESSAGE);
    if (size > r.left) return undefined;
    this.#read += r.at + size;
    return r.take(size).slice();
  }

  /** The lengths of the missing and the arrived runs beyond `received`, in turn. */
  runs(): number[] {
    const runs: number[] = [];
    let end = this.received;
    for (const { offset, data } of this.ahead) {
      if (offset > end) {
        if (runs.length === 2 * MAX_RUNS) break;
        runs.push(offset - end, 0);
        end = offset;
      }
      const to = Math.max(offset + data.length, end);
      runs[runs.length - 1] += to - end;
      end = to;
    }
    return runs;
  }
}
