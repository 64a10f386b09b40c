/** The JSON that both pages read. */

export interface Match {
  id: string;
  game: string;
  mode: string;
  tick: string;
  replication: string;
  status: string;
  detail?: string;
  node: string;
  epoch: number;
  shown: number;
  sealed: number;
  final: number;
  max_players: number;
  players: { player: string; seat: number; connected: boolean; team?: string; visitor?: number; zone?: string }[];
  /** Of a match that has many. One that is between nodes has no node. */
  zones?: { name: string; area?: [number, number, number, number]; node: string; players: number }[];
}

export class Refused extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export async function call<T>(url: string, init?: RequestInit): Promise<T> {
  const response = await fetch(url, { signal: AbortSignal.timeout(35_000), ...init });
  if (response.ok) return response.json();
  const json = response.headers.get("Content-Type") === "application/json";
  throw new Refused(response.status, json ? (await response.json()).error.message : await response.text());
}

export const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
