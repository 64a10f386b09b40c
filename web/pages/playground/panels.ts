/** The lists beside the stage: nodes, players and key events. */
import type { Entity, MatchEvent } from "../../src/index.js";
import type { Match } from "../shared/api.js";
import { byId, el, fill, person, seatColour, tableRow } from "../shared/dom.js";
import { Field } from "./arena.js";
import type { Status } from "./demo.js";

const MAX_EVENTS = 100;

/** `zone` is the one that the page is in. Nothing is known of the nodes while the demo is `silent`. */
export function showNodes({ match, nodes }: Status, zone: string | undefined, silent: boolean) {
  const owner = match?.zones ? match.zones.find((z) => z.name === zone)?.node : match?.node;
  const describe = (name: string, down: boolean) => {
    if (silent) return ["dim", "unknown"];
    if (down) return ["bad", "down, back soon"];
    const count = match?.zones?.filter((z) => z.node === name).length;
    const zones = count && `${count} zone${count > 1 ? "s" : ""}`;
    if (name !== owner) return ["dim", zones || "ready"];
    return ["good", zones ? `${zones}, with ${zone}` : "runs the match"];
  };
  const rows = nodes.map(({ name, down }) => {
    const [tone, role] = describe(name, down);
    return el("li", "", el("i", `dot ${tone}`), name, el("span", tone, role));
  });
  fill(byId("nodes"), rows);
  // The inspector of a node that the button will not kill next.
  const host = nodes.find((n) => !n.down && n.name !== owner);
  if (host) byId<HTMLAnchorElement>("inspect").href = host.inspector + (match ? `#${match.id}` : "");
}

/** The latest of each player's ship, as one that is cloaked is in nobody else's view. */
let ships = new Map<string, readonly number[] | undefined>();

export function showPlayers(players: Match["players"], entities: readonly Readonly<Entity>[], own?: number) {
  const seen = (seat: number) => entities.find((e) => e.avatar && e.owner === seat)?.fields;
  ships = new Map(players.map(({ player, seat }) => [player, seen(seat) ?? ships.get(player)]));
  const score = (player: string, field: number) => ships.get(player)?.[field];
  const rows = players
    .toSorted((a, b) => (score(b.player, Field.frags) ?? -1) - (score(a.player, Field.frags) ?? -1))
    .map(({ seat, player, connected }) => {
      const scores = [Field.frags, Field.deaths].map((field) => `${score(player, field) ?? "–"}`);
      return tableRow(seat === own ? "you" : connected ? "" : "dim", person(seat, player), ...scores);
    });
  fill(byId("players"), rows);
}

export function showZones(zones: Match["zones"] = [], own?: string) {
  const rows = zones.map(({ name, node, players }) =>
    tableRow(name === own ? "you good" : "", name, node || "moving", node ? `${players}` : "–"),
  );
  fill(byId("zones"), rows);
}

/** A seat has no colour of its own where seats change from zone to zone. */
export function showEvent(event: MatchEvent, name: (seat: number) => string | undefined, coloured: boolean) {
  const who = (seat: number, text: string) => {
    const element = el("bdi", "", text);
    if (coloured) element.style.color = seatColour(seat);
    return element;
  };
  const data = event.data.length ? JSON.parse(new TextDecoder().decode(event.data)) : {};
  const subject = who(event.seat, event.player);
  const words: Record<string, () => (Node | string)[]> = {
    death: () => [who(data.by, name(data.by) ?? "Somebody"), data.weapon === "beam" ? " beamed " : " shot ", subject],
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
