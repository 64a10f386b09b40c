import { equal } from "../bytes.js";
import type { History } from "../gen/tickmesh/v1/player_pb.js";
import { ABSENT, type Entry, entry, parseEntries } from "../packing.js";
import { RelayWorld, type SealedTick } from "./world.js";

/** The longest gap that is bridged, and the most ticks that are run to try other ways across it. */
const MAX_GAP = 1 << 13;

interface Bridge {
  /** The last tick of the client's own history that stands. */
  cut: number;
  /** The ticks after that, up to the Welcome. */
  ticks: SealedTick[];
  /** Whether that leads to the zone's snapshot. It holds a hash of all the history, so the guess is then right. */
  exact: boolean;
}

/** Runs the zone's history from the ticks that a client knows to a Welcome, if it leads all the way. */
export function follow(
  known: SealedTick[],
  to: RelayWorld,
  snapshot: Uint8Array,
  history?: History,
): Bridge | undefined {
  if (!history) return undefined;
  const cut = Math.max(history.from - 1, known[0].tick);
  const from = known[cut - known[0].tick];
  if (!from || cut > to.at || to.at - cut > 2 * MAX_GAP) return undefined;
  const byTick = Array.from({ length: to.at - cut }, (): Entry[] => []);
  for (const e of parseEntries(to.at, history.entries)) byTick[e.tick - cut - 1]?.push(e);
  const world = new RelayWorld(cut, from.snapshot);
  const ticks = byTick.map((entries) => world.seal(entries));
  return equal((ticks.at(-1) ?? from).snapshot, snapshot) ? { cut, ticks, exact: true } : undefined;
}

/**
 * Without a history, guesses that nobody did anything new on the way to a Welcome. After a failover
 * the last ticks may be void, and the Welcome does not say how many; `likely` is the best guess.
 * A silent player is marked absent after `timeout` ticks.
 */
export function bridge(known: SealedTick[], to: RelayWorld, snapshot: Uint8Array, likely: number, timeout: number) {
  const first = known[0].tick;
  const last = Math.min(known[known.length - 1].tick, to.at);
  const beforeEntries = known.filter((p) => p.hasEntries).map((p) => p.tick - 1);
  let fallback: Bridge | undefined;
  let budget = MAX_GAP;
  for (const cut of new Set([Math.min(likely, last), last, ...beforeEntries.reverse()])) {
    if (cut < first || cut > last || to.at - cut > budget) continue;
    budget -= to.at - cut;
    const from = known[cut - first];
    const world = new RelayWorld(cut, from.snapshot);
    const marks = to.players.filter((p) => p.absent).map(({ seat }) => entry({ kind: ABSENT, seat }));
    const guessed: SealedTick[] = [];
    while (world.at < to.at) guessed.push(world.seal(world.at + 1 === Math.min(cut + timeout, to.at) ? marks : []));
    const way = { cut, ticks: guessed, exact: equal((guessed.at(-1) ?? from).snapshot, snapshot) };
    if (way.exact) return way;
    fallback ??= way;
  }
  return fallback;
}
