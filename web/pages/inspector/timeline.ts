import { byId, el, fill, surface } from "../shared/dom.js";
import type { Palette } from "./parts.js";
import type { Fate, Inspection } from "./replies.js";

const SPAN = 10_000;
const [TOP, AXIS, MAX_LANES] = [2, 18, 256];
/** In the order of drawing, so that trouble is on top. */
const FATES: [Fate, string, string][] = [
  ["in_time", "in time", "#4fe3c1"],
  ["rolled_back", "rolled back", "#b69cff"],
  ["deferred", "deferred", "#ffb454"],
  ["dropped", "dropped", "#ff6b7a"],
];

type Lane = Map<number, { fate: Fate; at: number }>;

/** A match's latest commands, a lane for each player, whichever zone it is in. */
export class Timeline {
  private readonly lanes = new Map<string, Lane>();
  private answeredAt = Number.NEGATIVE_INFINITY;
  /** The cluster records a match only while somebody looks. */
  private recordedFrom = 0;

  constructor(private readonly palette: Palette) {}

  /** For how many milliseconds it may lack the marks. The last answer may have been a while on its way. */
  get wanted() {
    return Math.round(Math.min(performance.now() - this.answeredAt + 1000, SPAN));
  }

  add({ match, marks }: Inspection) {
    const now = performance.now();
    const seated = new Set(match.players.map((p) => p.player));
    if (now - this.answeredAt > SPAN) this.recordedFrom = now;
    for (const [oldest] of Object.values(marks)) this.recordedFrom = Math.min(this.recordedFrom, now - oldest.age_ms);
    this.answeredAt = now;
    for (const player of [...seated, ...Object.keys(marks)])
      this.lanes.set(player, this.lanes.get(player) ?? new Map());
    for (const [player, fresh] of Object.entries(marks)) {
      const lane = this.lanes.get(player);
      for (const { id, fate, age_ms } of fresh) if (!lane?.has(id)) lane?.set(id, { fate, at: now - age_ms });
    }
    for (const [player, lane] of this.lanes) {
      for (const [id, { at }] of lane) if (at < now - SPAN) lane.delete(id);
      if (lane.size === 0 && !seated.has(player)) this.lanes.delete(player);
    }
    const tally = (lanes: Lane[], fate: Fate) =>
      lanes.reduce((n, lane) => n + [...lane.values()].filter((m) => m.fate === fate).length, 0);
    const legend = FATES.map(([fate, words, colour]) => {
      const dot = el("i", "dot");
      dot.style.background = colour;
      return el("span", "person", dot, words, el("b", fate, `${tally([...this.lanes.values()], fate)}`));
    });
    fill(byId("legend"), legend);
    const lanes = [...this.lanes].slice(0, MAX_LANES);
    // What is drawn, for a screen reader.
    const told = lanes.map(([player, lane]) =>
      el("p", "", `${player}: ${FATES.map(([fate, words]) => `${tally([lane], fate)} ${words}`).join(", ")}`),
    );
    fill(byId("timeline"), told);
    this.draw(now, lanes);
  }

  private draw(now: number, lanes: [string, Lane][]) {
    const canvas = byId<HTMLCanvasElement>("timeline");
    const height = lanes.length > 12 ? 16 : 24;
    const bottom = TOP + height * Math.max(lanes.length, 1);
    canvas.style.height = `${bottom + AXIS}px`;
    const { g, width } = surface(canvas);
    const labels = Math.min(150, width / 3);
    const x = (age: number) => Math.round(width - 4 - (age / SPAN) * (width - labels - 4));
    g.font = "11px system-ui, sans-serif";
    g.textBaseline = "middle";
    g.textAlign = "right";
    for (let s = 0; s < SPAN / 1000; s++) {
      g.fillStyle = "#232d42";
      g.fillRect(x(s * 1000), TOP, 1, bottom - TOP);
      g.fillStyle = "#8d99b3";
      if (s % 2 === 0) g.fillText(s ? `−${s} s` : "now", x(s * 1000) + (s ? 12 : 2), bottom + 12);
    }
    const recorded = x(Math.min(now - this.recordedFrom, SPAN));
    if (recorded - labels > 90) g.fillText("not recorded", recorded - 8, (TOP + bottom) / 2);
    g.textAlign = "left";
    g.font = "12px system-ui, sans-serif";
    lanes.forEach(([player, lane], i) => {
      const y = TOP + height * (i + 0.5);
      g.fillStyle = "#6ea8ff14";
      g.fillRect(recorded, y - height / 2 + 2, width - recorded - 4, height - 4);
      g.fillStyle = this.palette.colour(player);
      g.fillText(player.length > 20 ? `${player.slice(0, 11)}…${player.slice(-8)}` : player, 0, y, labels - 10);
      for (const [fate, , colour] of FATES) {
        const tall = height * (fate === "deferred" || fate === "dropped" ? 0.75 : 0.45);
        g.fillStyle = colour;
        for (const m of lane.values()) if (m.fate === fate) g.fillRect(x(now - m.at) - 1, y - tall / 2, 2, tall);
      }
    });
  }
}
