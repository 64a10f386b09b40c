import type { MatchEvent } from "./api.js";
import type { Event } from "./gen/tickmesh/v1/match_pb.js";
import type { Relayed } from "./gen/tickmesh/v1/player_pb.js";

/** Lets each key event through once, though it may come on two connections, or from two zones. */
export class Events {
  readonly #last = new Map<string, bigint>();
  /** In the order of `heard`, once a gateway has named them. */
  #zones: string[] = [];

  constructor(readonly options: { onEvent?(event: MatchEvent): void }) {}

  last(zone: string): bigint {
    return this.#last.get(zone) ?? 0n;
  }

  /** For a Hello. */
  heard(): bigint[] {
    return this.#zones.map((zone) => this.last(zone));
  }

  /** Returns whether the number is new. */
  advance(zone: string, seq: bigint): boolean {
    return seq > this.last(zone) && !!this.#last.set(zone, seq);
  }

  forget(zone: string): void {
    this.#last.delete(zone);
  }

  /** Passes events on. Those that name no zone are of the one given. */
  take(own: string, events: Event[]): void {
    for (const { seq, tick, kind, seat, player, data, reason, detail, zone: named, to } of events) {
      const zone = named || own;
      if (seq && !this.advance(zone, seq)) continue;
      const event = { key: !!seq, seq: Number(seq), tick, kind, seat, player, data, reason, detail };
      this.options.onEvent?.({ ...event, ...(zone && { zone }), ...(to && { private: true, team: to.team }) });
    }
  }

  /** Takes the key events of zones that the player was not in. */
  takeRelayed({ zones, heard, events }: Relayed): void {
    if (!this.#zones.length && zones.length === heard.length) {
      this.#zones = zones;
      for (const [i, zone] of zones.entries()) this.advance(zone, heard[i]);
    }
    this.take("", events);
  }
}
