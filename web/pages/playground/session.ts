import { type Client, connect, NOBODY, type Options, type Ticket } from "../../src/index.js";
import { post } from "./demo.js";

export interface Choice {
  game: string;
  /** Of arena. Plaza's zones have their own. */
  mode?: string;
  /** A spectator has none. */
  player?: string;
  /** A spectator's, such as "5s". It is empty for a player. */
  delay: string;
}

/**
 * A seat, and the eyes that go with it. They are one client but in lockstep, which sends inputs and
 * no entities. The page's module can only move an avatar, so there it sees through a spectator on the same link.
 */
export interface Session {
  seat: Client;
  eyes: Client;
  playing: boolean;
}

export async function open(choice: Choice, { shape, onEvent }: Options): Promise<Session> {
  const { game, mode, player, delay } = choice;
  const enter = async (request: object, sees: boolean) =>
    connect(await post<Ticket>("join", { game, mode, ...request }), { shape, ...(sees && { onEvent }) });
  const blind = game === "arena" && mode === "lockstep" && !delay;
  const seat = await enter(delay ? { delay } : { player }, !blind);
  try {
    return { seat, eyes: blind ? await enter({}, true) : seat, playing: seat.info().seat !== NOBODY };
  } catch (error) {
    seat.close();
    throw error;
  }
}

/** Gives the seat up, unless the link is too bad to say so soon. */
export async function close({ seat, eyes }: Session) {
  const giveUp = setTimeout(() => seat.close(), 2000);
  await seat.leave().catch(() => {});
  clearTimeout(giveUp);
  eyes.close();
}
