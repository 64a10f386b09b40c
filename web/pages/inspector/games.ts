/** The queue's pools, and the versions of the games. */
import { el, setText } from "../shared/dom.js";
import { isPartial, known } from "./health.js";
import { duration, isolated, MISSING, moment, table, toned, whole } from "./parts.js";
import type { Games, GameVersion, Pool } from "./replies.js";
import type { Visit } from "./requests.js";

const poolRow = (p: Pool) => [
  el("code", "", p.id.slice(0, 8)),
  isolated(p.version ? `${p.game} ${p.version}` : p.game),
  p.teams ? `${p.teams} × ${p.team_size}` : "quick play",
  whole(p.tickets),
  whole(p.players),
  duration(p.waited_ms),
];

function versionRow(v: GameVersion) {
  const ready = known.cluster.nodes.filter((n) => n.status === "ready").length;
  return [
    v.game,
    isolated(v.version || MISSING),
    toned(v.default ? "good" : "dim", `${v.status.replace("_", " ")}${v.default ? ", default" : ""}`),
    v.module ? el("code", "", v.module.slice(0, 12)) : MISSING,
    v.pushed ? moment(v.pushed) : MISSING,
    toned(v.default && v.nodes < ready ? "warn" : "", `${v.nodes} of ${ready}`),
    whole(v.matches) + (isPartial() ? "+" : ""),
  ];
}

export function openGames(visit: Visit) {
  void visit.every(2000, async () => {
    const { games, pools, queue, games_error, pools_error } = await visit.get<Games>("games");
    table("pools", ["pool", "game", "teams", "#tickets", "#players", "#longest wait"], (pools ?? []).map(poolRow));
    setText("queue", queue ? `on ${queue}` : "");
    const none = queue ? "No ticket is waiting." : "No node runs the queue. It starts with the first ticket.";
    setText("no-pools", pools_error ? `They cannot be listed: ${pools_error}` : pools ? "" : none);
    const headings = ["game", "version", "status", "module", "pushed", "#nodes", "#matches"];
    table("games", headings, (games ?? []).map(versionRow));
    setText("no-games", games_error ? `They cannot be listed: ${games_error}` : "");
  });
}
