/** The page's backend, which is the demo's own process. */
import { call, type Match, sleep } from "../shared/api.js";

/** The demo answers within 2 s, also while the match does not. */
const ANSWER_WITHIN = 6000;
const ASK_EVERY = 500;

export const STOPPED = "The demo has stopped, or does not answer. Start it again, and this page goes on by itself.";

export const post = <T>(route: string, body: object, init?: RequestInit) =>
  call<T>(`api/${route}`, { method: "POST", body: JSON.stringify(body), ...init });

export interface Status {
  /** Tells one run of the demo from another. */
  run: string;
  /** Those that it can show, the one to open first. */
  games: string[];
  nodes: { name: string; down: boolean; inspector: string }[];
  /** It is missing while no node answers for it. */
  match?: Match;
}

let run: string | undefined;

/** Returns nothing if the demo does not answer. */
export async function askStatus(id?: string): Promise<Status | undefined> {
  const signal = AbortSignal.timeout(ANSWER_WITHIN);
  const status = await post<Status>("status", { id }, { signal }).catch(() => undefined);
  run ??= status?.run;
  if (!status || status.run === run) return status;
  // The new nodes have other ports, which only a new page's content security policy allows.
  location.reload();
  return new Promise(() => {});
}

/** Calls `ask` twice a second, one call at a time, until it returns something. */
export async function poll<T>(ask: () => Promise<T | undefined>): Promise<T> {
  for (;;) {
    const answer = await ask();
    if (answer !== undefined) return answer;
    await sleep(ASK_EVERY);
  }
}
