/** The page of one match, but for its timeline. */
import { NOBODY } from "../../src/game.js";
import { byId, el, fill, link, millis, person, setText, tableRow } from "../shared/dom.js";
import { type Inspection, type Link, type Overview, type Slow, tickLength } from "./replies.js";

/** What tickmesh promises for a command, in milliseconds. */
const PROMISE = 150;

const row = (...cells: (Node | string)[]) => tableRow("", ...cells);
const latency = (ms?: number) => (ms === undefined ? "–" : el("span", ms > PROMISE ? "warn" : "", millis(ms)));

export function bar(...shares: number[]) {
  const parts = shares.map((share) => {
    const part = el("i");
    part.style.width = `${(100 * share).toFixed(1)}%`;
    return part;
  });
  return el("div", "bar", ...parts);
}

export function showMatch({ match, links, spectators, slow }: Inspection, cluster: Overview) {
  const behind = (tick: number) => `${((match.shown - tick) * tickLength(match)).toFixed(0)} ms behind`;
  setText("id", match.id);
  fill(byId("tags"), [
    el("span", `pill ${match.status === "running" ? "good" : "warn"}`, match.status),
    ...[match.game, match.mode, `replicates ${match.replication}`].map((tag) => el("span", "pill", tag)),
  ]);
  setText("owner", match.node || "–");
  setText("epoch", `epoch ${match.epoch}`);
  for (const mark of ["shown", "sealed", "final"] as const) setText(mark, match[mark]);
  setText("tick", `ticks of ${millis(tickLength(match))}`);
  setText("sealed-lag", behind(match.sealed));
  setText("final-lag", behind(match.final));

  const linkOf = (seat: number) => links.find((l) => l.seat === seat);
  fill(byId("players"), [
    ...match.players.map((p) => linkRow(person(p.seat, p.player), linkOf(p.seat), p.connected)),
    ...links.filter((l) => l.seat === NOBODY).map((l) => linkRow(el("span", "dim", "spectator"), l, true)),
  ]);
  setText("spectators", `${match.players.length} of ${match.max_players} seats · ${spectators} watching`);

  const name = (seat: number) => match.players.find((p) => p.seat === seat)?.player ?? `seat ${seat}`;
  const longest = Math.max(1, ...slow.map((s) => s.took_ms));
  fill(
    byId("slow"),
    slow.map((s) => slowRow(s, name(s.seat), longest, cluster.jaeger)),
  );
  byId("quick").hidden = slow.length > 0;
  setText(
    "tracing",
    !cluster.tracing ? "--otlp gives them traces" : cluster.jaeger ? "" : "--jaeger-url makes the traces links",
  );
}

function linkRow(who: Node, l: Link | undefined, connected: boolean) {
  if (!l) return row(who, el("span", connected ? "dim" : "bad", connected ? "measuring" : "not connected"), ..."–––––");
  const transport = l.transport === "udp" ? "UDP" : "WebSocket";
  const clock = `±${millis(l.clock_uncertainty_ms)}`;
  return row(who, l.gateway, transport, millis(l.rtt_ms), clock, latency(l.confirm_p50_ms), latency(l.confirm_max_ms));
}

function slowRow(s: Slow, name: string, longest: number, jaeger?: string) {
  const parts = [s.uplink_ms, s.took_ms - s.uplink_ms - s.downlink_ms, s.downlink_ms];
  const shares = Object.assign(bar(...parts.map((ms) => ms / longest)), { title: parts.map(millis).join(" · ") });
  let trace: Node | string = s.trace ? Object.assign(el("code", "", s.trace), { title: s.trace }) : "–";
  if (s.trace && jaeger) {
    trace = Object.assign(link(`${jaeger}/trace/${s.trace}`, `${s.trace.slice(0, 7)} ↗`), { target: "_blank" });
  }
  const took = s.dropped ? el("span", "bad", `dropped: ${s.dropped}`) : latency(s.took_ms);
  return row(person(s.seat, name), `${(s.age_ms / 1000).toFixed(0)} s ago`, `${s.tick}`, took, shares, trace);
}
