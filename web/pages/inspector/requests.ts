/** Asking the node that serves the page. */
import { call, sleep } from "../shared/api.js";

export type Query = Record<string, string | number | string[] | undefined>;

/** Leaves out what is empty. */
export function encode(query: Query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value ?? []].flat().map((v) => [name, `${v}`]));
  const text = `${new URLSearchParams(pairs.filter(([, value]) => value !== ""))}`;
  return text && `?${text}`;
}

function authorization(): Record<string, string> {
  const token = sessionStorage.getItem("token");
  return token ? { Authorization: `Bearer ${token}` } : {};
}

/** It throws once the signal has aborted, so a view that has been left draws nothing more. */
export async function get<T>(signal: AbortSignal, route: string, query: Query = {}, within = 5000) {
  const init = { headers: authorization(), signal: AbortSignal.timeout(within) };
  const reply = await call<T>(`api/${route}${encode(query)}`, init);
  signal.throwIfAborted();
  return reply;
}

export function post(route: string, body: object) {
  const headers = { ...authorization(), "Content-Type": "application/json" };
  return call(`api/${route}`, { method: "POST", headers, body: JSON.stringify(body) });
}

/** The part of the page that is open: its parameters, and the means to keep it fresh until it is left. */
export class Visit {
  private readonly controller = new AbortController();
  readonly signal = this.controller.signal;
  private readonly failures = new Map<unknown, Error>();

  constructor(
    readonly query: URLSearchParams,
    private readonly onFailure: (error?: Error) => void,
  ) {}

  leave() {
    this.controller.abort();
  }

  get<T>(route: string, query?: Query, within?: number) {
    return get<T>(this.signal, route, query, within);
  }

  on<K extends keyof HTMLElementEventMap>(id: string, type: K, listener: (event: HTMLElementEventMap[K]) => void) {
    document.getElementById(id)?.addEventListener(type, listener, { signal: this.signal });
  }

  /**
   * Repeats a refresh, which may return a longer pause. A tab that nobody sees asks nothing, so the cluster stops
   * recording for it.
   */
  async every(ms: number, refresh: () => Promise<unknown>) {
    while (!this.signal.aborted) {
      let pause: unknown;
      try {
        if (!document.hidden) pause = await refresh();
        this.failures.delete(refresh);
      } catch (error) {
        this.failures.set(refresh, error as Error);
        pause = Math.max(ms, 1000);
      }
      if (!this.signal.aborted) this.onFailure([...this.failures.values()][0]);
      await sleep(typeof pause === "number" ? pause : ms);
    }
  }
}
