import { MAX_LEAP, RUNNING } from "../config.js";
import type { Inputs } from "../gen/tickmesh/v1/mesh_pb.js";
import type { Internals } from "../internals.js";
import { DROPPED, type Entry, putEntry } from "../packing.js";
import { SECOND } from "../time.js";

/** The most bytes of actions in one message. */
const MAX_SHARED = 900;

/** The actions that team-mates tell each other of. They only ever go into guesses. */
export class MateInputs {
  #hints = new Map<number, { after: number; complete: number; entries: Entry[] }>();
  /**
   * Every action that the zone has shown in the ticks after #from. Entries carry no numbers, so a hint
   * is lined up with the history by counting them from a tick that is sealed.
   */
  #recent: Entry[] = [];
  #from: number;
  /** Whether a hint has gone into a guess in this epoch, and whether the game has thrown since. */
  #hintUsed = false;
  #hintsOff = false;

  constructor(readonly internals: Internals) {
    this.#from = internals.session.shown;
  }

  welcomed(newEpoch: boolean): void {
    this.#recent = [];
    this.#from = this.internals.session.sealed;
    if (!newEpoch) return;
    this.#hints.clear();
    this.#hintUsed = this.#hintsOff = false;
  }

  distrust(): boolean {
    if (!this.#hintUsed || this.#hintsOff) return false;
    this.#hints.clear();
    this.#hintsOff = true;
    return true;
  }

  remember(e: Entry): void {
    const { config, sealed, replica } = this.internals.session;
    if (!config || !replica) return;
    const kept = config.ticks(SECOND) + 2;
    if (sealed > this.#from + 2 * kept) {
      this.#from = sealed - kept;
      this.#recent = this.#recent.filter((e) => e.tick > this.#from);
    }
    if (e.kind <= DROPPED && e.tick > this.#from) this.#recent.push(e);
  }

  get #sharing(): boolean {
    const s = this.internals.session;
    return !!s.replica && !s.closing && s.status?.phase === RUNNING;
  }

  /** The last tick that the player will add nothing to. An action may change until it has gone to the zone. */
  #completeTick(now: number): number {
    const s = this.internals.session;
    const through = s.actions.pending.find((a) => !a.transmitted)?.sent ?? s.stamp(now) ?? 0;
    if (through <= 0 || !s.config) return 0;
    const next = s.config.tickAt(through);
    return Math.min(s.place(next), s.place(Math.max(next, s.status?.pace?.from ?? 0))) - 1;
  }

  /** Changes when a message to the mates is urgent. */
  news(now: number): string {
    const { actions, config } = this.internals.session;
    const gone = actions.first + actions.pending.filter((a) => a.transmitted).length;
    return this.#sharing ? `${gone} ${config?.predicts || this.#completeTick(now)}` : "";
  }

  /** The player's actions for a mate in the same zone, given the last that came from that mate. */
  share(now: number, heard: Inputs | undefined): Omit<Inputs, "$typeName"> | undefined {
    const { actions, epoch, sealed, seat } = this.internals.session;
    if (!this.#sharing) return undefined;
    const after = Math.max(Math.min(sealed, heard?.epoch === epoch ? heard.sealed : sealed), this.#from);
    const own = [...this.#shown(seat, after), ...actions.guess().filter((a) => a.transmitted)];
    const base = own.at(-1)?.tick ?? 0;
    const packed: number[] = [];
    let complete = this.#completeTick(now);
    for (const e of own) {
      const size = packed.length;
      putEntry(packed, base, e);
      if (packed.length <= MAX_SHARED) continue;
      packed.length = size;
      complete = Math.min(complete, e.tick - 1);
      break;
    }
    return { epoch, sealed, after, base, consent: complete, entries: new Uint8Array(packed) };
  }

  #shown(seat: number, after: number): Entry[] {
    return this.#recent.filter((e) => e.seat === seat && e.tick > after);
  }

  /** Reports whether what a mate has shared is of use. It throws if that is malformed. */
  take(seat: number, { epoch, after, base, consent, entries: packed }: Inputs): boolean {
    const s = this.internals.session;
    const fits = epoch === s.epoch && after >= this.#from && after <= s.sealed && base <= s.shown + MAX_LEAP;
    if (!this.#sharing || this.#hintsOff || !fits || seat === s.seat) return false;
    const entries = this.internals.parseEntries(base, packed);
    if (entries.some((e, i) => e.seat !== seat || e.kind > DROPPED || e.tick < (entries[i - 1]?.tick ?? after + 1))) {
      return false;
    }
    for (const e of entries) e.rewind = Math.min(e.rewind, s.config?.maxRewind ?? 0);
    this.#hints.set(seat, { after, complete: consent, entries });
    return true;
  }

  /** An action whose tick has been sealed without it is left out: the zone has put it elsewhere, or nowhere. */
  withHints(own: Entry[]): Entry[] {
    const guesses = [...own];
    for (const [seat, { after, entries }] of this.#hints) {
      const shown = this.#shown(seat, after);
      for (const e of after < this.#from ? [] : entries.slice(shown.length)) {
        const tick = Math.max(e.tick, shown.at(-1)?.tick ?? 0);
        if (tick > this.internals.session.sealed && e.kind !== DROPPED) guesses.push({ ...e, tick });
      }
    }
    this.#hintUsed ||= guesses.length > own.length;
    return guesses.sort((a, b) => a.tick - b.tick || a.seat - b.seat);
  }

  agreed(now: number): number {
    const s = this.internals.session;
    const present = s.replica?.players.filter((p) => !p.absent) ?? [];
    if (!present.some((p) => p.seat === s.seat)) return s.shown;
    const ticks = present.map(({ seat }) => {
      const hint = this.#hints.get(seat);
      return seat === s.seat ? this.#completeTick(now) : hint && hint.after >= this.#from ? hint.complete : 0;
    });
    return Math.min(...ticks, s.config?.turns ? s.shown + 1 : Infinity);
  }
}
