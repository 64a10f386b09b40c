/** What a node's /inspect/api routes give. */
import type { Match } from "../shared/api.js";

export interface Overview {
  self: string;
  nodes: { name: string; status: string; matches: number; peers: number; full: boolean }[];
  matches: Match[];
  next?: string;
  jaeger?: string;
  tracing: boolean;
}

export type Fate = "in_time" | "rolled_back" | "deferred" | "dropped";

export interface Command {
  seat: number;
  /** The tick that had been shown when it came, and the one that it went into. */
  shown: number;
  tick: number;
  fate: Fate;
}

export interface Link {
  seat: number;
  gateway: string;
  transport: string;
  rtt_ms: number;
  clock_uncertainty_ms: number;
  confirm_p50_ms?: number;
  confirm_max_ms?: number;
}

export interface Slow {
  seat: number;
  tick: number;
  took_ms: number;
  uplink_ms: number;
  downlink_ms: number;
  age_ms: number;
  dropped?: string;
  trace?: string;
}

export interface Inspection {
  match: Match;
  commands: Command[];
  links: Link[];
  spectators: number;
  slow: Slow[];
  gaps?: string[];
}

/** A tick is at most a second, which Go writes as "40ms" or "1s". */
export const tickLength = ({ tick }: Match) => Number.parseFloat(tick) * (tick.endsWith("ms") ? 1 : 1000);
