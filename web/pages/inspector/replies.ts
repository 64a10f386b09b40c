/** What a node's /inspect/api routes give. Durations are milliseconds, and a figure that is left out was not measured. */
import type { Match as Shared } from "../shared/api.js";

export interface Node {
  name: string;
  status: string;
  failure_domain?: string;
  region?: string;
  cores?: number;
  cpu: number;
  matches: number;
  zones: number;
  uncounted?: boolean;
  seats: number;
  peers: number;
  queue?: boolean;
  full: boolean;
  limit?: string;
  udp: string;
  http: string;
}

export interface Cluster {
  self: string;
  nodes: Node[];
  lost?: string[];
  no_quorum?: boolean;
  jaeger?: string;
  tracing: boolean;
}

type SharedZone = NonNullable<Shared["zones"]>[number];

export interface Zone extends SharedZone {
  status: string;
  mode?: string;
  tick?: string;
  epoch: number;
  shown: number;
  final: number;
}

export interface Match extends Shared {
  nonce: string;
  version: string;
  reason?: string;
  labels?: Record<string, string>;
  zones?: Zone[];
  seated?: number;
  connected?: number;
  trouble?: { score: number; cause: string; detail: string };
  unmeasured?: boolean;
}

export interface Page {
  matches: Match[];
  total: number;
  next?: string;
  unanswered?: string[];
}

export interface Stream {
  stream: string;
  bytes: number;
  limit: number;
  full: boolean;
  leader?: string;
  replicas: { node: string; up: boolean; lag: number }[];
  error?: string;
}

export interface Consumer {
  name: string;
  pending: number;
  unacknowledged: number;
  paused?: boolean;
  idle_ms: number;
}

export interface Store {
  streams: Stream[];
  consumers: Consumer[];
  consumers_error?: string;
}

export interface Games {
  games: GameVersion[] | null;
  pools: Pool[] | null;
  queue?: string;
  games_error?: string;
  pools_error?: string;
}

export interface GameVersion {
  game: string;
  version: string;
  status: string;
  default?: boolean;
  module?: string;
  pushed?: string;
  nodes: number;
  matches: number;
}

export interface Pool {
  id: string;
  game: string;
  version?: string;
  teams: number;
  team_size: number;
  tickets: number;
  players: number;
  waited_ms: number;
}

export interface Entry {
  at: string;
  kind: string;
  node: string;
  from?: string;
  match?: string;
  zone?: string;
  ms?: number;
  reason?: string;
  detail?: string;
}

export interface History {
  entries: Entry[];
  total: number;
  error?: string;
}

export type Fate = "in_time" | "rolled_back" | "deferred" | "dropped";

export interface Link {
  /** Empty for a spectator. */
  player: string;
  gateway: string;
  transport: string;
  rtt_ms: number;
  clock_uncertainty_ms: number;
  confirm_p50_ms?: number;
  confirm_max_ms?: number;
}

export interface Action {
  player: string;
  zone: string;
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
  ended?: { at?: string; node: string };
  marks: Record<string, { id: number; fate: Fate; age_ms: number }[]>;
  links: Link[];
  spectators: number;
  actions: Action[];
  gaps?: string[];
}

export interface KeyEvent {
  seq: number;
  zone?: string;
  tick: number;
  kind: string;
  player?: string;
  data?: string;
  reason?: string;
  detail?: string;
  trace?: string;
}

export interface Figure {
  id: number;
  kind: number;
  owner: number;
  pos: [number, number, number];
  angle?: number;
  avatar?: boolean;
  secret?: boolean;
  fields?: number[];
  text?: string;
}

export interface Scene {
  zone: string;
  tick: number;
  /** Null if the game has no entity view. */
  entities: Figure[] | null;
  omitted?: number;
  globals?: number[];
  text?: string;
  age_ms?: number;
}

/** Who has each seat of a zone. */
export type Names = Record<number, string>;

export interface Clip {
  first: number;
  last: number;
  scenes: Scene[];
  /** From each of these ticks on. */
  names: Record<number, Names>;
  error?: string;
}

export interface Deed {
  tick: number;
  seat: number;
  player: string;
  kind: string;
  buttons?: number;
  data?: string;
  rewind?: number;
  dropped?: string;
  measured?: Action;
}
