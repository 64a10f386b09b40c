import { create } from "@bufbuild/protobuf";
import { putNumber, putSized } from "../src/bytes.js";
import { GatewayConn } from "../src/gateway.js";
import { UpdateSchema } from "../src/gen/tickmesh/v1/player_pb.js";
import { type Desync, type Game, type MatchEvent, NOBODY } from "../src/index.js";
import { COMMAND, type Entry, entry, INPUT, JOIN, LEAVE } from "../src/packing.js";
import { RelayWorld } from "../src/relay/world.js";
import { Session } from "../src/session.js";
import { MS } from "../src/time.js";
import { zoneHash } from "../src/world.js";

const TICK = 40 * MS;
/** By how many ticks `final` trails. */
const JOURNAL = 5;
/** The snapshot of a new match of relay. */
export const NOBODY_SEATED: Uint8Array = Uint8Array.of(0, 1, 0, 0, 0, 0, 0, 0, 0, 0);

export interface Tally {
  sum: number;
  commands: number;
  seats: number[];
  ballast: string;
}

export const tally = (ballast = 0): Game<Tally> => ({
  init: () => ({ sum: 0, commands: 0, seats: [], ballast: "x".repeat(ballast) }),
  step(state, step) {
    state.seats = [...state.seats.filter((seat) => !step.leaves.includes(seat)), ...step.joins.map((j) => j.seat)];
    for (const input of step.inputs) state.sum = (Math.imul(state.sum, 31) + step.tick + input.buttons) | 0;
    state.commands += step.commands.length;
    for (const command of step.commands) step.emit("shot", command.seat);
  },
});

export class Player {
  readonly session: Session<Tally>;
  readonly desyncs: Desync[] = [];
  readonly events: MatchEvent[] = [];
  /** The state at the last sealed tick, if it is not a guess. */
  sealed: (Tally & { tick: number }) | undefined;
  corrupt = false;
  link: GatewayConn | undefined;

  constructor(
    readonly seat: number,
    game: Game<Tally>,
  ) {
    this.session = new Session(1n, {
      game,
      onDesync: (desync) => this.desyncs.push(desync),
      onEvent: (event) => this.events.push(event),
      onSealed: (state, tick) => {
        if (this.corrupt) state.sum++;
        this.corrupt = false;
        this.sealed = { ...state, tick };
      },
    });
  }
}

export function pack(entries: Entry[], back = 0): Uint8Array {
  const out: number[] = [];
  for (const e of entries) {
    out.push(e.kind | (Math.min(back, 15) << 4));
    if (back >= 15) putNumber(out, back);
    out.push((e.seat + 1) & 0xff);
    if (e.kind === INPUT) putNumber(out, e.buttons * 8);
    if (e.kind === JOIN) out.push(0, 0, 0, 0);
    if (e.kind === COMMAND) {
      out.push(e.rewind);
      putSized(out, e.data);
    }
  }
  return new Uint8Array(out);
}

/** A zone of relay that seals each tick as it runs, with no network, for outages at exact ticks. */
export class Zone {
  readonly players: Player[] = [];
  now = 0;
  /** How many ticks of history a Welcome may have. */
  keeps = 0;
  #epoch = 1;
  #final = 0;
  #queue: Entry[] = [];
  /** By tick: the snapshot after it, and its entries. */
  #history = [{ snapshot: NOBODY_SEATED, entries: [] as Entry[] }];

  constructor(readonly game = tally()) {}

  get tick(): number {
    return this.#history.length - 1;
  }

  join(seat: number): Player {
    const player = new Player(seat, this.game);
    this.players.push(player);
    this.welcome(player);
    if (seat !== NOBODY) this.mark(seat, JOIN);
    return player;
  }

  mark(seat: number, kind: number): void {
    this.#queue.push(entry({ seat, kind }));
  }

  leave(player: Player): void {
    player.link = undefined;
    this.mark(player.seat, LEAVE);
  }

  /** Makes void what is not final, and cuts everybody off. */
  fail(): void {
    this.#epoch++;
    this.#history.length = this.#final + 1;
    for (const player of this.players) player.link = undefined;
  }

  welcome(player: Player): void {
    const { seat, session } = player;
    const { tick, now } = this;
    const own = this.#history.flatMap((h) => h.entries).filter((e) => e.seat === seat);
    const actions = own.filter((e) => e.kind <= COMMAND).length;
    const from = Math.max(session.final, tick - this.keeps) + 1;
    const missed = this.#history.slice(from).flatMap((h, i) => [...pack(h.entries, tick - from - i)]);
    const value = {
      history: this.keeps > 0 && session.relay ? { from, entries: new Uint8Array(missed) } : undefined,
      spec: { mode: "timewarp", tick: 40_000n, window: 400_000n, timeout: 1_000_000n },
      ...{ seat, epoch: this.#epoch, shown: tick, sealed: tick, final: this.#final, status: { phase: 2 } },
      ...{ snapshot: this.#history[tick].snapshot, origin: BigInt((now - tick * TICK) / 1000) },
      ...{ accounted: own.length > 0, sealedActions: actions, acceptedActions: actions },
    };
    player.link = new GatewayConn(session, now, () => {});
    player.link.clock.add(now, now, now, now);
    session.update(now, player.link, create(UpdateSchema, { notice: { body: { case: "welcome", value } } }));
  }

  run(ticks: number, before?: () => void): void {
    for (let n = 0; n < ticks; n++) {
      before?.();
      const entries = this.#queue.splice(0);
      for (const { session, link } of this.players) {
        if (!link) continue;
        session.state(this.now);
        for (const a of session.actions.pending.slice(session.actions.confirmed)) {
          a.transmitted = true;
          entries.push(entry(a));
        }
      }
      const { snapshot } = new RelayWorld(this.tick, this.#history[this.tick].snapshot).seal(entries);
      this.#history.push({ snapshot, entries });
      this.#final = Math.max(this.#final, this.tick - JOURNAL);
      this.now += TICK;
      const frame = { entries: pack(entries), hash: zoneHash(snapshot), unfinal: this.tick - this.#final };
      for (const { session, link } of this.players)
        if (link) session.update(this.now, link, create(UpdateSchema, frame));
    }
  }
}
