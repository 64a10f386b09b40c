/** The lists beside the arena: nodes, players and key events. */
import type { Entity, MatchEvent } from "../../src/index.js";
import type { Match } from "../shared/api.js";
import { byId, el, fill, person, seatColour } from "../shared/dom.js";
import { Field } from "./arena.js";

const MAX_EVENTS = 100;

export interface Status {
  match: Match;
  nodes: { name: string; down: boolean; inspector: string }[];
}

export function showNodes({ match, nodes }: Status) {
  const rows = nodes.map(({ name, down }) => {
    const [tone, role] = down
      ? ["bad", "killed, back soon"]
      : name === match.node
        ? ["good", "runs the match"]
        : ["dim", "ready"];
    return el("li", "", el("i", `dot ${tone}`), name, el("span", tone, role));
  });
  fill(byId("nodes"), rows);
  // The inspector of a node that the button will not kill next.
  const host = nodes.find((n) => !n.down && n.name !== match.node);
  if (host) byId<HTMLAnchorElement>("inspect").href = `${host.inspector}#${match.id}`;
}

/** The latest of each seat's ship, as one that is cloaked is in nobody else's view. */
const ships = new Map<number, readonly number[]>();

export function showPlayers(match: Match, entities: readonly Readonly<Entity>[], own: number) {
  for (const e of entities) if (e.avatar) ships.set(e.owner, [...e.fields]);
  const score = (seat: number, field: number) => ships.get(seat)?.[field] ?? 0;
  const rows = match.players
    .toSorted((a, b) => score(b.seat, Field.frags) - score(a.seat, Field.frags))
    .map(({ seat, player, connected }) => {
      const cells = [person(seat, player), `${score(seat, Field.frags)}`, `${score(seat, Field.deaths)}`];
      return el("tr", seat === own ? "you" : connected ? "" : "dim", ...cells.map((cell) => el("td", "", cell)));
    });
  fill(byId("players"), rows);
}

export function showEvent(event: MatchEvent, name: (seat: number) => string) {
  const who = (seat: number, text: string) => {
    const element = el("bdi", "", text);
    element.style.color = seatColour(seat);
    return element;
  };
  const data = event.data.length ? JSON.parse(new TextDecoder().decode(event.data)) : {};
  const subject = who(event.seat, event.player);
  const words: Record<string, () => (Node | string)[]> = {
    death: () => [who(data.by, name(data.by)), data.weapon === "beam" ? " beamed " : " shot ", subject],
    drop: () => [subject, ` dropped ${data.item}`],
    pickup: () => [subject, ` took ${data.item}`],
  };
  const row = el(
    "li",
    "",
    el("span", "dim", `#${event.seq}`),
    el("span", "", ...(words[event.kind]?.() ?? [event.kind])),
  );
  Object.assign(row.dataset, { seq: event.seq, tick: event.tick, kind: event.kind, seat: event.seat });
  const list = byId("events");
  list.prepend(row);
  list.children[MAX_EVENTS]?.remove();
}

export function clearPanels() {
  ships.clear();
  byId("events").replaceChildren();
}
