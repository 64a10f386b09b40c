import type { Clip, Match } from "./replies.js";
import type { Visit } from "./requests.js";
import type { Shot } from "./stage.js";

/** Shots that are kept on each side of the latest clip. */
const KEPT = 256;
/** A clip begins this long before a tick that is sought, so that it has trails and a step back is at hand. */
export const LEAD_IN = 24;

/** The part of one zone's replay that the page has fetched. */
export class Reel {
  first = 0;
  last = 0;
  /** Why the node cannot execute the game. */
  error = "";
  private readonly shots = new Map<number, Shot>();
  private fetching: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly visit: Visit,
    private readonly match: Match,
    readonly zone: string,
  ) {}

  at(tick: number) {
    return this.shots.get(tick);
  }

  /** Returns the shot of a tick, or of the nearest that the journal has. One clip is fetched at a time. */
  seek(tick: number, stillWanted = () => true): Promise<Shot | undefined> {
    const found = this.fetching.then(async () => {
      // The first clip may end early, if the game has many entities.
      const from = this.at(tick - 1) ? tick : Math.max(tick - LEAD_IN, 0);
      for (const start of new Set([from, tick])) if (!this.at(tick) && stillWanted()) await this.fetch(start);
      return this.at(Math.min(Math.max(tick, this.first), this.last));
    });
    this.fetching = found.catch(() => {});
    return this.at(tick) ? Promise.resolve(this.at(tick)) : found;
  }

  private async fetch(tick: number) {
    const { id, nonce } = this.match;
    const clip = await this.visit.get<Clip>(`matches/${id}/replay`, { nonce, zone: this.zone, tick }, 35_000);
    [this.first, this.last, this.error] = [clip.first, clip.last, clip.error ?? ""];
    let names = {};
    for (const scene of clip.scenes) {
      names = clip.names[scene.tick] ?? names;
      this.shots.set(scene.tick, { scene, names });
    }
    for (const kept of this.shots.keys()) if (Math.abs(kept - clip.scenes[0].tick) > KEPT) this.shots.delete(kept);
  }
}
