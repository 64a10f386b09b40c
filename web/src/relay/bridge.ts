import { equal } from "../bytes.js";
import { ABSENT, entry } from "../packing.js";
import { type Past, World } from "./world.js";

/** The longest gap that is bridged, and the most ticks that are run to try other ways across it. */
const MAX_GAP = 1 << 13;

interface Bridge {
  /** The last tick of the client's own history that stands. */
  cut: number;
  /** The ticks after that, in which nobody did anything new. */
  guessed: Past[];
  /** Whether that leads to the zone's snapshot. It holds a hash of all the history, so the guess is then right. */
  exact: boolean;
}

/**
 * Finds the way from the ticks that a client knows to the snapshot of a Welcome. After a failover
 * the last of them may be void, and the Welcome does not say how many; `likely` is the best guess.
 * A silent player is marked absent after `timeout` ticks.
 */
export function bridge(known: Past[], to: World, snapshot: Uint8Array, likely: number, timeout: number) {
  const first = known[0].tick;
  const last = Math.min(known[known.length - 1].tick, to.at);
  const beforeEntries = known.filter((p) => p.eventful).map((p) => p.tick - 1);
  let fallback: Bridge | undefined;
  let budget = MAX_GAP;
  for (const cut of new Set([Math.min(likely, last), last, ...beforeEntries.reverse()])) {
    if (cut < first || cut > last || to.at - cut > budget) continue;
    budget -= to.at - cut;
    const from = known[cut - first];
    const world = new World(cut, from.snapshot);
    const marks = to.players.filter((p) => p.absent).map(({ seat }) => entry({ kind: ABSENT, seat }));
    const guessed: Past[] = [];
    while (world.at < to.at) guessed.push(world.seal(world.at + 1 === Math.min(cut + timeout, to.at) ? marks : []));
    const way = { cut, guessed, exact: equal((guessed.at(-1) ?? from).snapshot, snapshot) };
    if (way.exact) return way;
    fallback ??= way;
  }
  return fallback;
}
