import { TickmeshError } from "./error.js";
import { GatewayConn, MAX_GAP, MIN_GAP } from "./gateway.js";
import { Line } from "./line.js";
import type { Session } from "./session.js";
import { MS, SECOND } from "./time.js";
import type { Gateway } from "./zone.js";

// A dead gateway and a stalled link look alike at first, and a player has only two spare tokens. So
// sockets are opened early, which is free, and one shows a token only while no better line is to be had.

/** How long a gateway may go unheard, beyond the round trip. A live one answers every 50 ms. */
const SILENCE = 250 * MS;
/** A time between steps that shows this program to have been held up, with messages yet to read. */
const STOOD_STILL = 200 * MS;
/** How long a URL is tried alone. The first is given longer, as it is the backend's choice. */
const FIRST_PATIENCE = 500 * MS;
const SPARE_PATIENCE = 100 * MS;
/** A socket that has shown no token by now is replaced, before its node tires of it. */
const OPEN_WITHIN = 4 * SECOND;
/** A line that has shown a token has the field to itself until it is this late with an answer, or a Welcome. */
const ANSWER_WITHIN = 2 * SECOND;
const WELCOME_WITHIN = 20 * SECOND;
/** Before a URL that has failed is tried again. */
const RETRY_AFTER = SECOND;
const MAX_LINES = 5;
/** Past this much silence packets go seldom, since the system's buffers would only be queueing them. */
const STALLED = SECOND;
const SEAT_HOLD = 60 * SECOND;
/**
 * An overloaded cluster is silent too, and every move costs it a snapshot. So each move from a silent
 * gateway is remembered for a while, and from the third on the silence allowed doubles.
 */
const REMEMBER_FOR = 10 * SECOND;
const MAX_MOVES = 5;

export const clock = () => Math.round(performance.now() * MS);

/** Keeps a session connected, through any number of gateways. */
export class Connection {
  gateway = "";
  reconnects = 0;
  sent = 0;
  received = 0;
  #lines: Line[] = [];
  /** Unset once the session's active connection is gone. */
  #active: Line | undefined;
  #adopted: Gateway | undefined;
  /** When each URL that has failed may be tried again. */
  #resting = new Map<string, number>();
  #fault: TickmeshError | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #now = clock();
  #heardAt = this.#now;
  #judgeAt = 0;
  #dialAt = 0;
  #heldUp = false;
  /** When the last move will be forgotten. */
  #movesUntil = 0;
  /** The active line's gateway has sent the player away. */
  #moving = false;

  /** `stepped` is called after each step, when the session may be called again. */
  constructor(
    readonly session: Session<unknown>,
    readonly stepped: () => void,
  ) {}

  get reconnecting(): boolean {
    return !this.session.refusal && !this.#audible(this.#active);
  }

  /** Sends what is due. Call it after anything else. Once the session has ended, it closes every socket. */
  step(): void {
    const s = this.session;
    const now = clock();
    // A hidden tab's timers are always late, so judgement is put off only once in a row.
    this.#heldUp = !this.#heldUp && now - this.#now > STOOD_STILL;
    if (this.#heldUp) this.#judgeAt = now + MAX_GAP;
    this.#now = now;
    clearTimeout(this.#timer);
    if (!s.refusal) {
      this.#adopt();
      this.#drop((line) => this.#failed(line));
      this.#recover();
      this.#giveUp();
    }
    if (s.refusal) {
      s.mesh?.close(now);
      this.#drop(() => true);
    } else {
      const due = this.#lines.map((line) => this.#flush(line));
      const next = Math.min(now + MAX_GAP, ...due, s.mesh?.step(now) ?? Infinity);
      this.#timer = setTimeout(() => this.step(), Math.ceil((next - now) / MS));
    }
    this.stepped();
  }

  /** Each packet has all that is unconfirmed, so one that would have to queue is better not made. */
  #flush(line: Line): number {
    const { conn } = line;
    const now = this.#now;
    if (!conn || (now - conn.heardAt > STALLED && now - conn.sentAt < SILENCE)) return Infinity;
    return line.busy ? now + MIN_GAP : conn.flush(now);
  }

  #receive(line: Line, payload: Uint8Array): void {
    if (!line.conn || line.fault) return;
    this.#heardAt = clock();
    this.received += payload.length;
    try {
      line.conn.receive(this.#heardAt, payload);
      // A gateway may die before it has sent spare tokens. The last token is then still good at the other nodes.
      const { spares, active } = this.session;
      if (spares.length > 0 || active === line.conn || line.conn.refused) line.token = undefined;
    } catch (cause) {
      if (cause instanceof TickmeshError) this.session.end(cause);
      else line.fault = new TickmeshError("invalid", `${line.url} sent a bad message: ${cause}`, { cause });
    }
  }

  #drop(which: (line: Line) => boolean): void {
    for (const line of this.#lines.filter(which)) {
      line.close();
      // No other node has seen this token, and this one may not have.
      if (line.token) this.session.spares.push(line.token);
      if (line === this.#active) this.#active = undefined;
    }
    this.#lines = this.#lines.filter((line) => !line.closed);
  }

  #failed(line: Line): boolean {
    const { conn, url } = line;
    const late = this.#now >= this.#judgeAt && !conn?.answered && this.#now - (conn ?? line).since > OPEN_WITHIN;
    if (conn?.refused) line.fault = new TickmeshError("full", "no node has room for another player");
    if (late) line.fault ??= new TickmeshError("unavailable", `${url} does not answer`);
    if (!line.fault) return false;
    this.#fault = line.fault;
    this.#resting.set(url, this.#adopted ? this.#now + RETRY_AFTER : Infinity);
    if (line === this.#active) this.#resting.set(url, this.#now + SPARE_PATIENCE);
    this.#dialAt = 0;
    return true;
  }

  /** Follows the session to the line that was welcomed last, and closes those that it replaces. */
  #adopt(): void {
    const conn = this.session.active;
    const line = this.#lines.find((line) => line.conn === conn);
    if (conn === this.#adopted || !line) return;
    if (this.#adopted) this.reconnects++;
    if (this.#active && !this.#moving) {
      const until = Math.max(this.#movesUntil, this.#now) + REMEMBER_FOR;
      this.#movesUntil = Math.min(until, this.#now + MAX_MOVES * REMEMBER_FOR);
    }
    this.#moving = false;
    this.#drop((other) => other !== line);
    this.#resting.clear();
    // Back at the same node, there is nowhere else to go yet.
    this.#dialAt = line.url === this.gateway ? this.#now + RETRY_AFTER : 0;
    this.#active = line;
    this.#adopted = conn;
    this.gateway = line.url;
  }

  #audible(line: Line | undefined): boolean {
    const rtt = Math.min(this.session.active?.clock.rtt ?? 0, SECOND);
    const doublings = Math.max(Math.floor((this.#movesUntil - this.#now) / REMEMBER_FOR) - 1, 0);
    return !!line?.conn && this.#now - line.conn.heardAt < SILENCE * 2 ** doublings + rtt;
  }

  /** Whether a line is about to do the job. A zone's takeover, or a cluster's restart, takes time. */
  #promising(line: Line): boolean {
    if (line === this.#active || !line.conn) return false;
    const age = this.#now - line.conn.since;
    return line.conn.answered ? this.#audible(line) && age < WELCOME_WITHIN : age < ANSWER_WITHIN;
  }

  #recover(): void {
    const s = this.session;
    const now = this.#now;
    this.#moving ||= s.shouldMove;
    if (this.#audible(this.#active) && !s.shouldMove) {
      // One that has shown a token is kept, as the zone may already have turned to it.
      this.#drop((line) => line !== this.#active && !this.#promising(line));
      return;
    }
    if ((this.#active && now < this.#judgeAt) || this.#lines.some((line) => this.#promising(line))) return;
    const ready = this.#lines.find((line) => line.open && !line.conn);
    const token = ready && s.spares.shift();
    if (ready && token) {
      ready.show(new Uint8Array(token));
      ready.conn = new GatewayConn(s, now, (payload) => {
        this.sent += payload.length;
        ready.send(payload);
      });
    } else if (s.spares.length > 0 && now >= this.#dialAt && this.#lines.length < MAX_LINES) this.#dial();
  }

  #dial(): void {
    const s = this.session;
    const now = this.#now;
    const tried = (url: string) => this.#lines.some((line) => line.url === url && line !== this.#active);
    const urls = s.urls.filter((url) => now >= (this.#resting.get(url) ?? 0) && !tried(url));
    // The gateway that is in trouble comes last, and not at all if it has sent the player away.
    const url = urls.find((url) => url !== this.gateway) ?? (s.shouldMove && this.#active ? undefined : urls[0]);
    if (url === undefined) return;
    try {
      const line: Line = new Line(url, now, s.options, (payload) => {
        if (payload) this.#receive(line, payload);
        this.step();
      });
      this.#lines.push(line);
      this.#dialAt = now + (this.#adopted ? SPARE_PATIENCE : FIRST_PATIENCE);
    } catch (cause) {
      this.#fault = new TickmeshError("invalid", `${url} cannot be opened: ${cause}`, { cause });
      this.#resting.set(url, Infinity);
    }
  }

  #giveUp(): void {
    const s = this.session;
    const nowhere = s.spares.length === 0 || s.urls.every((url) => this.#resting.get(url) === Infinity);
    if (this.#fault && this.#lines.length === 0 && nowhere) s.end(this.#fault);
    else if (this.#now - this.#heardAt > SEAT_HOLD && this.#now >= this.#judgeAt) {
      s.end(new TickmeshError("unavailable", "no node has answered for a minute"));
    }
  }
}
