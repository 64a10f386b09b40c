import { type Client, connect, type MatchEvent, NOBODY, type Shape, type Ticket } from "../../src/index.js";
import { call } from "../shared/api.js";
import { move } from "./arena.js";

export const post = <T>(route: string, body: object) =>
  call<T>(`api/${route}`, { method: "POST", body: JSON.stringify(body) });

export interface Choice {
  mode: string;
  player: string;
  /** A spectator's, such as "5s". It is empty for a player. */
  delay: string;
}

/**
 * A seat, and the eyes that go with it. They are one client but in lockstep, which sends inputs and
 * no entities. The page cannot run arena, so there it sees through a spectator on the same link.
 */
export interface Session {
  seat: Client;
  eyes: Client;
  playing: boolean;
}

export async function open(choice: Choice, shape: Shape, onEvent: (event: MatchEvent) => void): Promise<Session> {
  const { mode, player, delay } = choice;
  const enter = async (request: object, sees: boolean) =>
    connect(await post<Ticket>("join", { mode, ...request }), { shape, ...(sees && { move, onEvent }) });
  const blind = mode === "lockstep" && !delay;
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
