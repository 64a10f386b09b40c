/** A match's players with their links, and the list of their slow commands. */
import { byId, el, fill, link, millis, setText } from "../shared/dom.js";
import { kick } from "./confirm.js";
import { known } from "./health.js";
import {
  button,
  type Cell,
  latency,
  MISSING,
  type Palette,
  pressed,
  SHARES,
  shares,
  table,
  toned,
  traceLink,
} from "./parts.js";
import type { Action, Inspection, Link, Match } from "./replies.js";
import { encode, type Visit } from "./requests.js";

/** In a larger match, these many are listed: those with the longest round trips. */
const MAX_LISTED = 256;

function linkCells(l: Link | undefined, absence: Cell) {
  if (!l) return [absence, ...Array(5).fill(MISSING)];
  const [transport, clock] = [l.transport === "udp" ? "UDP" : "WebSocket", `±${millis(l.clock_uncertainty_ms)}`];
  // A client reports no round trip before its first answer.
  const [rtt, uncertainty] = l.rtt_ms ? [latency(l.rtt_ms), clock] : [MISSING, MISSING];
  return [l.gateway, transport, rtt, uncertainty, latency(l.confirm_p50_ms), latency(l.confirm_max_ms)];
}

export class Players {
  /** Whose slow commands are wanted, or empty for everybody's. */
  chosen = "";
  private match?: Match;
  /** What the slow list shows while it is paused. */
  private held?: Action[];
  private latest: Action[] = [];
  /** Those who have had a slow command, and can be chosen though they have left. */
  private readonly everSlow = new Set<string>();

  constructor(
    visit: Visit,
    private readonly palette: Palette,
  ) {
    this.hold(false);
    visit.on("hold", "click", () => this.hold(!this.held));
    visit.on("slow-player", "change", () => {
      this.chosen = byId<HTMLSelectElement>("slow-player").value;
      this.showSlow();
    });
    visit.on("players", "click", (event) => {
      const player = pressed(event);
      if (player && this.match) kick(this.match, player);
    });
  }

  private hold(paused: boolean) {
    this.held = paused ? this.latest : undefined;
    setText("hold", paused ? "Resume" : "Pause");
    byId("hold").ariaPressed = `${paused}`;
    this.showSlow();
  }

  /** `asked` is the player that was chosen when the request was made. */
  show(reply: Inspection, asked: string) {
    this.match = reply.match;
    this.showPlayers(reply);
    if (asked === this.chosen) this.latest = reply.actions;
    for (const a of reply.actions) this.everSlow.add(a.player);
    const select = byId<HTMLSelectElement>("slow-player");
    const names = [...new Set([...reply.match.players.map((p) => p.player), ...this.everSlow, this.chosen, ""])].sort();
    const options = names.map((value) => Object.assign(el("option", "", value || "All players"), { value }));
    fill(select, options);
    if (select.value !== this.chosen) select.value = this.chosen;
    this.showSlow();
  }

  private showPlayers({ match, links, spectators }: Inspection) {
    const linkOf = new Map(links.map((l) => [l.player, l]));
    const rtt = (p: { player: string }) => linkOf.get(p.player)?.rtt_ms ?? 0;
    const all = match.players;
    const listed = all.length > MAX_LISTED ? all.toSorted((a, b) => rtt(b) - rtt(a)).slice(0, MAX_LISTED) : all;
    const over = match.status === "ended";
    const rows = listed.map((p) => {
      const unknown = over || match.unmeasured || match.zones?.some((z) => z.name === p.zone && z.status === "moving");
      const absence = unknown ? MISSING : p.connected ? toned("dim", "measuring") : toned("bad", "not connected");
      const seat = match.zones ? `${p.zone}` : `${p.seat}`;
      const action = over ? "" : button("danger", p.player, "Kick");
      return [
        this.palette.person(p.player),
        ...linkCells(over ? undefined : linkOf.get(p.player), absence),
        seat,
        action,
      ];
    });
    for (const l of links) if (!l.player) rows.push([toned("dim", "spectator"), ...linkCells(l, ""), "", ""]);
    const times = ["#round trip", "#clock", "#confirm, median", "#confirm, worst"];
    table("players", ["player", "gateway", "transport", ...times, match.zones ? "#zone" : "#seat", "#"], rows);
    const cut = listed.length < all.length ? ` · the slowest ${MAX_LISTED} are listed` : "";
    const watching = over || match.unmeasured ? "" : ` · ${spectators} watching`;
    setText("spectators", `${match.seated ?? all.length} of ${match.max_players} seats${watching}${cut}`);
  }

  private showSlow() {
    const actions = (this.held ?? this.latest).filter((a) => !this.chosen || a.player === this.chosen);
    const longest = Math.max(...actions.map((a) => a.took_ms));
    const rows = actions.map((a) => [
      this.palette.person(a.player),
      `${(a.age_ms / 1000).toFixed(0)} s ago`,
      link(
        `#${this.match?.id}${encode({ zone: a.zone, tick: a.tick })}`,
        `${this.match?.zones ? a.zone : ""} ${a.tick}`,
      ),
      a.dropped ? toned("bad", `dropped: ${a.dropped}`) : latency(a.took_ms),
      shares(a, longest),
      traceLink(known.cluster, a.trace),
    ]);
    table("slow", ["player", "#when", "#tick", "#took", SHARES, "#trace"], rows);
    byId("quick").hidden = rows.length > 0;
    const { tracing, jaeger } = known.cluster;
    setText("tracing", !tracing ? "--otlp gives them traces" : jaeger ? "" : "--jaeger-url makes the traces links");
  }
}
