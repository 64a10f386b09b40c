/** The first view: the cluster's totals, and the search for a match. */
import { byId, el, fill, link, setText } from "../shared/dom.js";
import { isPartial, known, some } from "./health.js";
import { showEntries, zoneLink } from "./history.js";
import { showBusiest } from "./nodes.js";
import {
  chip,
  count,
  duration,
  isolated,
  MISSING,
  matchLink,
  moment,
  nodeLink,
  table,
  toned,
  viewAddress,
  whole,
} from "./parts.js";
import type { History, Match, Page } from "./replies.js";
import type { Query, Visit } from "./requests.js";

/** From this score on, a match is not being played at all. */
const SEVERE = 80;

let typing = 0;

export const troubleTone = (score: number) => (score >= SEVERE ? "bad" : "warn");

export function statusTone({ status }: { status: string }) {
  return status === "running" ? "good" : status === "paused" || status === "moving" ? "bad" : "dim";
}

export const labelsOf = (m: Match) => Object.entries(m.labels ?? {}).map(([name, value]) => `${name}=${value}`);

function row(m: Match) {
  // The node has kept only the players that the search has found.
  const notes = [...m.players.map((p) => p.player), ...labelsOf(m)].slice(0, 4).map(isolated);
  const t = m.trouble;
  return [
    el("div", "", matchLink(m.id), el("small", "words", ...notes)),
    `${m.game} · ${m.mode}`,
    nodeLink(m.node),
    toned(statusTone(m), m.status),
    `${whole(m.connected)} of ${whole(m.seated)}`,
    m.unmeasured ? MISSING : whole(m.shown),
    t ? el("div", "", el("b", troubleTone(t.score), t.cause), el("small", "", isolated(t.detail))) : "",
  ];
}

function showTotals() {
  const { nodes, lost = [] } = known.cluster;
  const partial = isPartial();
  const sum = (figure: "matches" | "zones" | "peers" | "cores") => nodes.reduce((all, n) => all + (n[figure] ?? 0), 0);
  const used = nodes.reduce((all, n) => all + n.cpu * (n.cores ?? 0), 0);
  const streams = known.store?.streams ?? [];
  const measured = streams.length > 0 && streams.every((s) => !s.error);
  const fullest = Math.max(...streams.map((s) => s.bytes / s.limit));
  const ready = nodes.filter((n) => n.status === "ready").length;
  const figures = [
    ["Nodes", whole(nodes.length), lost.length ? `and ${lost.length} lost` : `${ready} ready`],
    [
      "Matches",
      whole(sum("matches")) + (partial ? "+" : ""),
      partial ? "on the nodes that answer" : `in ${count(sum("zones"), "zone")}`,
    ],
    ["Connections", whole(sum("peers")), "players and spectators"],
    ["CPU", sum("cores") ? `${(used / sum("cores")).toFixed(0)}%` : MISSING, "mean of the nodes"],
    ["Store", measured ? `${(100 * fullest).toFixed(0)}%` : MISSING, "of the fullest stream"],
  ];
  fill(
    byId("totals"),
    figures.map(([title, figure, note]) =>
      el("div", "", el("h2", "", title), el("b", "figure", figure), toned("", note)),
    ),
  );
}

function nothingFound(search: string, node: string) {
  const { nodes, lost } = known.cluster;
  if (node && !nodes.some((n) => n.name === node)) {
    return [`${node} ${lost?.includes(node) ? "has been lost" : "is not in the cluster"}, and has no matches.`];
  }
  if (!search) return [node ? `${node} runs no match.` : "No match is running."];
  const ended = /^[\w-]{1,64}$/.test(search)
    ? [" If one with this id has ended, ", link(`#${search}`, "open it"), "."]
    : [];
  return ["No running match fits the search.", ...ended];
}

function showDepartures(node: string, { entries, total }: History) {
  byId("departed").hidden = total === 0;
  const cut = total > entries.length ? `: the last ${entries.length} of ${whole(total)}` : "";
  setText("departed-from", `Where the matches of ${node} went${cut}`);
  const rows = entries.map((e) => [
    el("span", "", ...zoneLink(e)),
    nodeLink(e.node),
    toned(e.kind === "takeover" ? "warn" : "", e.kind),
    moment(e.at),
    e.ms === undefined ? MISSING : duration(e.ms),
  ]);
  table("moved", ["match", "to", "by", "when", "#gap"], rows);
}

export function openMatches(visit: Visit) {
  const [search, sort, node, after] = ["search", "sort", "node", "after"].map((name) => visit.query.get(name) ?? "");
  const address = (change: Query) => viewAddress("matches", { search, sort, node, ...change });
  const [find, order] = [byId<HTMLInputElement>("find"), byId<HTMLSelectElement>("sort")];
  if (find.value.trim() !== search) find.value = search;
  order.value = sort === "id" ? "id" : "trouble";

  // Typing replaces the address, so that Back does not go through every letter.
  const apply = () => {
    const fresh = address({ search: find.value.trim(), sort: order.value === "id" ? "id" : "" });
    if (find.checkVisibility()) location.replace(fresh);
  };
  visit.on("find", "input", () => {
    clearTimeout(typing);
    typing = window.setTimeout(apply, 150);
  });
  visit.on("sort", "change", apply);
  visit.on("finder", "submit", (event) => event.preventDefault());

  const filters = node ? [chip(address({ node: "" }), true, `Only on ${node} ✕`)] : [];
  fill(byId("filters"), filters);
  byId("departed").hidden = true;

  void visit.every(1000, async () => {
    const page = await visit.get<Page>("matches", { search, sort: order.value, node, after });
    table("matches", ["match", "game", "node", "status", "#connected", "#tick", "trouble"], page.matches.map(row));
    const silent = page.unanswered ? `. Some may be missing, with no answer from ${some(page.unanswered)}.` : "";
    setText("found", count(page.total, "match", "matches") + silent);
    const empty = page.total ? ["No match is left on this page."] : nothingFound(search, node);
    fill(byId("no-matches"), page.matches.length ? [] : [el("span", "", ...empty)]);
    const first = after ? [chip(address({}), false, "First page")] : [];
    fill(byId("pages"), page.next ? [...first, chip(address({ after: page.next }), false, "Next page")] : first);
  });
  void visit.every(250, async () => {
    showTotals();
    showBusiest(node, (other) => address({ node: other }));
  });
  void visit.every(1000, async () => {
    showEntries("recent", (await visit.get<History>("history", { node })).entries.slice(0, 8));
    if (node) showDepartures(node, await visit.get<History>("history", { left: node }));
  });
}
