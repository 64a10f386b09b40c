import type { decode, encode } from "./codec.js";
import type { TickmeshError } from "./error.js";
import type { parseEntries } from "./packing.js";
import type { Session } from "./session.js";
import type { encodeUp } from "./wire.js";

/** What a client shares with its mesh, so that the two packages have one copy of each. */
export interface Internals {
  session: Session<unknown>;
  clock(): number;
  /** Call it after anything that the mesh was told. */
  step(): void;
  encode: typeof encode;
  encodeUp: typeof encodeUp;
  decode: typeof decode;
  parseEntries: typeof parseEntries;
  TickmeshError: typeof TickmeshError;
}
