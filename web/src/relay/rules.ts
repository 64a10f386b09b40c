import { fromUtf8, NONE, toUtf8 } from "../bytes.js";
import type { Config } from "../config.js";
import { guarded } from "../fault.js";
import { type Game, NOBODY, type Step } from "../game.js";
import type { Emit } from "../replica.js";
import { MS } from "../time.js";
import type { TickInput } from "../world.js";
import { isMessage, MAX_STATE } from "./messages.js";

/** A replacer for JSON.stringify, which would silently make something else of these values. */
function plain(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const given = this[key];
  const type = Object.prototype.toString.call(given).slice(8, -1);
  const lost =
    type === "Number"
      ? !Number.isFinite(given)
      : type === "Undefined"
        ? Array.isArray(this)
        : !["Object", "Array", "String", "Boolean", "Null"].includes(type);
  if (!lost) return value;
  const what = type === "Number" || type === "Undefined" ? given : `a ${type}`;
  throw new Error(`the state has ${what} at "${key}", which JSON does not keep: give the game save and load`);
}

/** Calls the user's game. Whatever that throws comes out as `game_failed`. */
export class Rules<S> {
  constructor(
    readonly game: Game<S>,
    readonly config: Config,
  ) {}

  init(): S {
    return guarded(() => this.game.init({ seed: this.config.spec.seed, tick: this.config.tick / MS }));
  }

  /** Copies are frequent, so they leave the check of the values to the next `save`. */
  copy(state: S): S {
    return this.load(this.#encode(state));
  }

  save(state: S): Uint8Array {
    return this.#encode(state, plain);
  }

  #encode(state: S, replacer?: typeof plain): Uint8Array {
    return guarded(() => {
      const { game } = this;
      const bytes = game.save ? new Uint8Array(game.save(state)) : toUtf8(JSON.stringify(state, replacer));
      if (bytes.length <= MAX_STATE) return bytes;
      throw new Error(`the state has ${bytes.length} bytes, and the limit is ${MAX_STATE}`);
    });
  }

  load(bytes: Uint8Array): S {
    return guarded(() => (this.game.load ? this.game.load(bytes.slice()) : JSON.parse(fromUtf8(bytes))));
  }

  /** A match without players has the initial state, so whoever comes first needs nobody's. */
  run(state: S, h: TickInput, emit?: Emit): S {
    if (h.inputs.length === 0) return this.init();
    const { tick, leaves, inputs, disconnects = [], reconnects = [], ending = false } = h;
    const step: Step = {
      ...{ tick, leaves, inputs, disconnects, reconnects, ending },
      joins: h.joins.map((j) => ({ seat: j.seat, player: fromUtf8(j.player), team: fromUtf8(j.team), data: j.data })),
      commands: h.commands
        .filter((c) => !isMessage(c))
        .map(({ seat, data, key, rewind }) => ({ seat, data, key, rewind })),
      emit: (kind, seat = NOBODY, data = NONE) => emit?.(kind, seat, data),
    };
    guarded(() => this.game.step(state, step));
    return state;
  }
}
