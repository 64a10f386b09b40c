import { putNumber, putSized, viewOf } from "../bytes.js";
import { NOBODY } from "../game.js";
import { xxhash } from "../hash.js";
import type { Entry } from "../packing.js";
import { type TickInput, World } from "../world.js";

const RELAY_FORMAT = 1;

/** A sealed tick, the client's own commands included, with the zone's state after it. */
export interface SealedTick extends TickInput {
  /** Whether it had any entry. */
  hasEntries: boolean;
  snapshot: Uint8Array;
}

/** The zone's state in a match of relay, whose game is a hash of all the history. */
export class RelayWorld extends World {
  readonly #state = new Uint8Array(this.state);

  constructor(at: number, snapshot: Uint8Array) {
    super(at, snapshot);
    if (this.state[0] !== RELAY_FORMAT || this.state.length !== 9) throw new Error("the snapshot is not one of relay");
  }

  /** Runs the next tick for good. */
  seal(entries: Entry[]): SealedTick {
    const h = this.advance(entries);
    const text = [...this.#state.subarray(1)];
    const put = (...items: (number | Uint8Array)[]) => {
      for (const item of items) {
        if (typeof item === "number") putNumber(text, item);
        else putSized(text, item);
      }
    };
    put(h.leaves.length, ...h.leaves, h.joins.length);
    for (const j of h.joins) put(j.seat, j.player, j.team, j.data);
    put(h.inputs.length);
    for (const i of h.inputs) put(i.seat, i.buttons, i.data);
    for (const c of h.commands) put(c.seat, c.key || c.seat === NOBODY ? 1 : 0, c.data);
    viewOf(this.#state).setBigUint64(1, xxhash(new Uint8Array(text)), true);
    return { ...h, hasEntries: entries.length > 0, snapshot: this.save(this.#state) };
  }
}
