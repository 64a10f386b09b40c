/** The lists beside the stage: nodes, players and key events. */
import type { Entity, MatchEvent } from "../../src/index.js";
import type { Match } from "../shared/api.js";
import { byId, el, fill, person, seatColour, tableRow } from "../shared/dom.js";
import { Field } from "./arena.js";

const MAX_EVENTS = 100;

export interface Status {
  match: Match;
  nodes: { name: string; down: boolean; inspector: string }[];
}

/** `zone` is the player's. */
export function showNodes({ match, nodes }: Status, zone: string) {
  const owner = match.zones ? match.zones.find((z) => z.name === zone)?.node : match.node;
  const rows = nodes.map(({ name, down }) => {
    const count = match.zones?.filter((z) => z.node === name).length;
    const zones = count && `${count} zone${count > 1 ? "s" : ""}`;
    const [tone, role] = down
      ? ["bad", "killed, back soon"]
      : name === owner
        ? ["good", zones ? `${zones}, with yours` : "runs the match"]
        : ["dim", zones || "ready"];
    return el("li", "", el("i", `dot ${tone}`), name, el("span", tone, role));
  });
  fill(byId("nodes"), rows);
  // The inspector of a node that the button will not kill next.
  const host = nodes.find((n) => !n.down && n.name !== owner);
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
      return tableRow(seat === own ? "you" : connected ? "" : "dim", ...cells);
    });
  fill(byId("players"), rows);
}

export function showZones({ zones = [] }: Match, own: string) {
  const rows = zones.map(({ name, node, players }) =>
    tableRow(name === own ? "you good" : "", name, node || "moving", `${players}`),
  );
  fill(byId("zones"), rows);
}

/** A seat has no colour of its own where seats change from zone to zone. */
export function showEvent(event: MatchEvent, name: (seat: number) => string, coloured: boolean) {
  const who = (seat: number, text: string) => {
    const element = el("bdi", "", text);
    if (coloured) element.style.color = seatColour(seat);
    return element;
  };
  const data = event.data.length ? JSON.parse(new TextDecoder().decode(event.data)) : {};
  const subject = who(event.seat, event.player);
  const words: Record<string, () => (Node | string)[]> = {
    death: () => [who(data.by, name(data.by)), data.weapon === "beam" ? " beamed " : " shot ", subject],
    drop: () => [subject, ` dropped ${data.item}`],
    pickup: () => [subject, ` took ${data.item}`],
    took: () => [subject, ` took item ${data.items}`],
    gave: () => [subject, ` parted with item ${data.items}`],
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
