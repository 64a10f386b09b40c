import type { Outcome } from "./api.js";
import { MAX_UINT32 } from "./bytes.js";
import { MAX_COMMAND, MAX_CONTROLS, MAX_PENDING, MAX_REPORTS } from "./config.js";
import { TickmeshError } from "./error.js";
import { type Controls, NOBODY } from "./game.js";
import type { Welcome } from "./gen/tickmesh/v1/player_pb.js";
import { COMMAND, DROPPED, type Entry, entry, INPUT, JOIN, RELEASED, sameAction } from "./packing.js";
import { clamp } from "./time.js";
import type { ZoneState } from "./zone.js";

const REASONS = ["late", "stale", "ended"] as const;
const ENDED_FIRST = 3;

/** Its tick is the zone's once confirmed, and the last guess before. Its reason is set if it was dropped. */
export interface Action extends Entry {
  id: number;
  /** How many of the game's calls it stands for: 0 for one of the client's own. */
  count: number;
  issued: number;
  /** Its stamp. */
  sent: number;
  stamped?: boolean;
  transmitted?: boolean;
  responded?: boolean;
  reported?: boolean;
  /** The history has another action under its number. */
  misplaced?: boolean;
}

export const steers = (a: Action) => a.kind === INPUT && a.reason === 0;

/** Returns a copy of any array of bytes, also a signed one or one from another frame. */
function checked(what: string, data: Uint8Array, limit: number): Uint8Array {
  if (!ArrayBuffer.isView(data) || data.byteLength !== data.length) {
    throw new TickmeshError("invalid", `the data of ${what} must be a Uint8Array`);
  }
  if (data.length > limit) {
    throw new TickmeshError("invalid", `the data of ${what} has ${data.length} bytes, and the limit is ${limit}`);
  }
  return new Uint8Array(data);
}

export const commandData = (data: Uint8Array) => checked("the command", data, MAX_COMMAND);

/** All that the player has issued and that is not final: a successor of the zone may need it again. */
export class Actions {
  pending: Action[] = [];
  /** The sequence number of pending[0]. */
  first = 0;
  /** How many of them frames have shown. */
  confirmed = 0;
  /** The controls after the last action that is final. */
  held = RELEASED;
  /** Whether the scene has the latest controls. */
  steered = false;
  /** Confirmed actions, for the gateway's traces. `ping` is the first that carried one. */
  reports: { seq: number; issued: number; took: number; ping: number }[] = [];
  response = 0;
  confirmation = 0;
  #inHistory = 0;
  /** The history has reached this player's Join. */
  #seated = false;
  #lastId = 0;
  #controls = entry({});

  /** `rewind` gives that of a command with a stamp. */
  constructor(
    readonly zone: ZoneState,
    readonly rewind: (stamp: number) => number,
  ) {}

  input(now: number, { buttons = 0, data = RELEASED.data }: Partial<Controls>): number {
    if (!Number.isInteger(buttons) || buttons > MAX_UINT32 || buttons < -(2 ** 31)) {
      throw new TickmeshError("invalid", `the buttons are ${buttons}, which is not an integer of 32 bits`);
    }
    const e = entry({ buttons: buttons >>> 0, data: checked("the controls", data, MAX_CONTROLS) });
    if (sameAction(e, this.#controls)) return 0;
    // A change that has not gone out yet gives way to the next, unless that would hide a press.
    const last = this.pending.length > this.confirmed && !this.zone.leaving ? this.pending.at(-1) : undefined;
    if (last?.kind === INPUT && !last.transmitted && last.count > 0 && last.buttons === e.buttons) {
      last.data = e.data;
      last.count++;
      this.steered = false;
      this.#lastId++;
    } else this.#issue(now, e, 1);
    this.#controls = e;
    return this.#lastId;
  }

  command(now: number, data: Uint8Array, key: boolean): number {
    this.#issue(now, entry({ kind: COMMAND, key, data: commandData(data) }), 1);
    return this.#lastId;
  }

  /** Issues an action that the game did not ask for, if there is a seat and room for it. */
  offer(now: number, e: Entry): void {
    if (!this.#obstacle()) this.#issue(now, e, 0);
  }

  #obstacle(): TickmeshError | undefined {
    const s = this.zone;
    if (s.refusal || s.ended) return s.refusal ?? s.ended;
    if (s.leaving) return new TickmeshError("removed", "the player is leaving");
    if (s.seat === NOBODY) return new TickmeshError("invalid", "a spectator cannot act");
    if (this.pending.length < MAX_PENDING) return undefined;
    return new TickmeshError("busy", `${MAX_PENDING} actions are waiting to become final`);
  }

  #issue(now: number, e: Entry, count: number): void {
    const obstacle = this.#obstacle();
    if (obstacle) throw obstacle;
    this.#lastId += count;
    this.pending.push({ ...e, id: this.#lastId, count, issued: now, sent: 0 });
    this.stampAll(now);
  }

  /** Stamps the actions that lack one: the newest, and all after a change of epoch. */
  stampAll(now: number): void {
    const { pending, zone } = this;
    if (pending.length === this.confirmed || pending[pending.length - 1].stamped) return;
    const stamp = zone.stamp(now);
    for (let i = pending.length - 1; stamp !== undefined && i >= this.confirmed && !pending[i].stamped; i--) {
      Object.assign(pending[i], { seat: zone.seat, sent: stamp, stamped: true });
      if (pending[i].kind === COMMAND) pending[i].rewind = this.rewind(stamp);
      this.steered = false;
    }
  }

  unstamp(): void {
    this.confirmed = 0;
    // A stamp that names a turn holds in any epoch.
    for (const a of this.pending) a.stamped &&= this.zone.config?.turns;
  }

  /** Puts each unconfirmed action into the tick that the zone is expected to give it. */
  guess(): Action[] {
    const { config, sealed } = this.zone;
    const guesses: Action[] = [];
    let floor = Math.max(sealed + 1, this.pending[this.confirmed - 1]?.tick ?? 0);
    for (const a of this.pending.slice(this.confirmed)) {
      if (!config || !this.zone.guessing || !a.stamped) break;
      floor = Math.max(floor, this.zone.place(config.tickAt(a.sent)));
      a.tick = floor;
      guesses.push(a);
    }
    return guesses;
  }

  /** Takes a Welcome's report on the sealed actions. The rest are unconfirmed again. */
  account(now: number, w: Welcome): void {
    this.#seated = w.accounted;
    this.#inHistory = w.sealedActions;
    const sealed = clamp(w.sealedActions - this.first + 1, 0, this.pending.length);
    for (this.confirmed = Math.min(this.confirmed, sealed); this.confirmed < sealed; ) {
      const seq = this.first + this.confirmed;
      const run = w.drops.findLast((run) => seq >= run.first && seq - run.first < run.count);
      this.#confirm(now, this.zone.sealed, run?.reason ?? 0);
    }
  }

  /** Takes an entry of this seat. Entries carry no numbers, so each is checked against the action that it should be. */
  own(now: number, e: Entry): void {
    if (e.kind === JOIN) this.#seated = e.ticket === this.zone.ticket;
    // An older connection may still bring frames of the zone that has settled all that it took.
    if (!this.#seated || this.zone.departed || e.kind > DROPPED) return;
    const a = this.pending[this.confirmed];
    this.#inHistory++;
    if (this.#inHistory < this.first + this.confirmed || !a) return; // an earlier session's, or final already
    a.seat = e.seat;
    a.misplaced = e.kind !== DROPPED && !sameAction(e, a);
    this.#confirm(now, e.tick, e.reason);
  }

  #confirm(now: number, tick: number, reason: number): void {
    const a = Object.assign(this.pending[this.confirmed++], { tick, reason, transmitted: true });
    if (a.reported) return;
    a.reported = true;
    const took = now - a.issued;
    if (this.reports.length < 4 * MAX_REPORTS) {
      this.reports.push({ seq: this.first + this.confirmed - 1, issued: a.issued, took, ping: 0 });
    }
    if (reason === 0 && a.count > 0) this.confirmation = took;
    if (reason !== 0 && a.kind === INPUT) this.repeatControls(now);
  }

  /** For a zone that holds controls which the player has let go of. */
  repeatControls(now: number): void {
    if (!this.pending.slice(this.confirmed).some((a) => a.kind === INPUT)) this.offer(now, this.#controls);
  }

  /** Lets go of the actions that are final. */
  settle(): void {
    let n = 0;
    for (; n < this.confirmed && this.pending[n].tick <= this.zone.final; n++) {
      const a = this.pending[n];
      this.#reportOutcome(a, a.misplaced ? "unknown" : a.reason ? "dropped" : "final");
      if (!a.misplaced && steers(a)) this.held = { buttons: a.buttons, data: a.data };
    }
    this.pending.splice(0, n);
    this.first += n;
    this.confirmed -= n;
    this.steered = false;
  }

  /** Ends what is left. If the history is settled, none of it is in there. */
  abandon(settled: boolean): void {
    for (const a of this.pending.splice(0)) {
      a.reason = ENDED_FIRST;
      this.#reportOutcome(a, settled || this.zone.departed || !a.transmitted ? "dropped" : "unknown");
    }
    this.confirmed = 0;
  }

  /** Forgets the last match, for its rematch. Only the ids go on. */
  reset(): void {
    Object.assign(this, { held: RELEASED, steered: false, reports: [] });
    this.#controls = entry({});
  }

  /** Notes that the player's view now shows an action. */
  respondTo(now: number, a: Action): void {
    if (!a.responded && a.reason === 0 && a.count > 0) this.response = now - a.issued;
    a.responded = true;
  }

  #reportOutcome(a: Action, fate: Outcome["fate"]): void {
    const reason = REASONS[Math.min(a.reason, ENDED_FIRST) - 1];
    const rest = fate === "final" ? { fate, tick: a.tick } : fate === "dropped" ? { fate, reason } : { fate };
    for (let i = 0; i < a.count; i++) this.zone.options.onOutcome?.({ action: a.id + i, ...rest });
  }
}
