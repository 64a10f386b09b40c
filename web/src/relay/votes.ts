import { sorted } from "../lists.js";

/** This client's hash at a tick, and the others' by seat. */
interface Check {
  zone: number;
  hash: number;
  votes: Map<number, number>;
}

/** Compares the players' hashes of the game's state. */
export class Votes {
  #checks = new Map<number, Check>();

  /** `zone` is the zone's hash at the tick, and `hash` this client's of the game. */
  open(tick: number, zone: number, hash: number): void {
    this.#checks.set(tick, { zone, hash, votes: new Map() });
  }

  /** Reports whether a player's hash is this client's, if it counts. */
  cast(seat: number, { tick, zone, hash }: { tick: number; zone: number; hash: number }): boolean | undefined {
    const check = this.#checks.get(tick);
    if (check?.zone !== zone || check.votes.has(seat)) return undefined;
    check.votes.set(seat, hash);
    return hash === check.hash;
  }

  forget(after: number): void {
    for (const tick of this.#checks.keys()) if (tick > after) this.#checks.delete(tick);
  }

  /**
   * Counts the votes on the ticks up to one. The hash that most players sent wins, and in a tie the
   * lowest seat's. If this client's loses, it returns the seats that did, and the later votes are void.
   */
  judge(upTo: number): number[] | undefined {
    for (const [tick, { hash, votes }] of this.#checks) {
      if (tick > upTo) continue;
      this.#checks.delete(tick);
      const seats = sorted([...votes.keys()]);
      const holding = (hash: number | undefined) => seats.filter((seat) => votes.get(seat) === hash);
      if (holding(hash).length === seats.length) continue;
      const winners = seats.map((seat) => holding(votes.get(seat))).reduce((a, b) => (b.length > a.length ? b : a));
      if (votes.get(winners[0]) === hash) continue;
      this.#checks.clear();
      return seats.filter((seat) => !winners.includes(seat));
    }
    return undefined;
  }
}
