import type { Options, Shape, Socket } from "./api.js";
import { TickmeshError } from "./error.js";
import type { GatewayConn } from "./gateway.js";

const BAD_TOKEN = 4401;
/**
 * Firefox's bufferedAmount can stick above zero with nothing waiting, once a pong has gone out just before a
 * message. It is then less than that message, and the largest is a token.
 */
const MAX_BUFFERED = 2048;

/** One socket: at first an attempt, and then perhaps the session's connection. */
export class Line {
  open = false;
  closed = false;
  fault: TickmeshError | undefined;
  /** The token that it has shown, until a node has taken or refused that. */
  token: Uint8Array<ArrayBuffer> | undefined;
  conn: GatewayConn | undefined;
  readonly #socket: Socket;
  readonly #shape: Shape | undefined;
  readonly #timers = new Set<ReturnType<typeof setTimeout>>();

  /** `wake` is called when something has happened, with the payload if one has come. */
  constructor(
    readonly url: string,
    readonly since: number,
    options: Options<unknown>,
    wake: (payload?: Uint8Array) => void,
  ) {
    const socket: Socket = new (options.WebSocket ?? WebSocket)(url);
    this.#socket = socket;
    this.#shape = options.shape;
    socket.binaryType = "arraybuffer";
    socket.addEventListener("error", () => {}); // a close follows, but Node throws an error that nobody hears
    socket.addEventListener("open", () => {
      this.open = true;
      if (!this.closed) wake();
    });
    socket.addEventListener("message", ({ data }) => {
      if (typeof data !== "string") this.#carry(() => wake(new Uint8Array(data as ArrayBuffer)));
    });
    socket.addEventListener("close", ({ code, reason }) => {
      this.open = false;
      // A refusal may still be among the delayed messages.
      const { rtt = 0, jitter = 0 } = this.#shape ?? {};
      this.#after(this.#timers.size > 0 ? rtt / 2 + jitter + 1 : 0, () => {
        if (code === BAD_TOKEN) {
          this.token = undefined;
          this.fault = new TickmeshError(reason || "invalid", `${url} refused the token; ask the backend for another`);
        }
        this.fault ??= new TickmeshError("unavailable", `${url} cannot be reached, or has closed the connection`);
        wake();
      });
    });
  }

  /** Whether what was sent earlier is still waiting to go out. */
  get busy(): boolean {
    return this.#socket.bufferedAmount >= MAX_BUFFERED;
  }

  /** Shows a token. It is never shaped, as it must come first. */
  show(token: Uint8Array<ArrayBuffer>): void {
    this.token = token;
    this.#socket.send(token);
  }

  send(payload: Uint8Array<ArrayBuffer>): void {
    this.#carry(() => this.open && this.#socket.send(payload));
  }

  close(): void {
    this.closed = true;
    for (const timer of this.#timers) clearTimeout(timer);
    this.#socket.close();
  }

  #carry(deliver: () => void): void {
    const { rtt = 0, jitter = 0, loss = 0 } = this.#shape ?? {};
    if (Math.random() >= loss) this.#after(rtt / 2 + jitter * (2 * Math.random() - 1), deliver);
  }

  #after(delay: number, run: () => void): void {
    if (this.closed) return;
    if (delay > 0) {
      const timer = setTimeout(() => {
        this.#timers.delete(timer);
        run();
      }, delay);
      this.#timers.add(timer);
    } else run();
  }
}
