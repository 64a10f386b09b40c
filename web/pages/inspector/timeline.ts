import type { Match } from "../shared/api.js";
import { byId, el, fill, seatColour, surface } from "../shared/dom.js";
import { type Command, type Fate, type Inspection, tickLength } from "./replies.js";

const SPAN = 10_000;
const [LABELS, TOP, AXIS] = [130, 20, 18];
/** In the order of drawing, so that trouble is on top. */
const FATES: [Fate, string, string][] = [
  ["in_time", "in time", "#4fe3c1"],
  ["rolled_back", "rolled back", "#b69cff"],
  ["deferred", "deferred", "#ffb454"],
  ["dropped", "dropped", "#ff6b7a"],
];

/** A match's latest commands, a lane for each player. */
export class Timeline {
  private commands: Command[] = [];
  private match?: Match;

  /** Asks only for the commands that it may lack. */
  get query() {
    return `epoch=${this.match?.epoch ?? 0}&from=${this.from}`;
  }

  private get from() {
    return this.commands.at(-1)?.shown ?? 0;
  }

  add({ match, commands }: Inspection) {
    const from = match.epoch === this.match?.epoch ? (commands[0]?.shown ?? Number.POSITIVE_INFINITY) : 0;
    const oldest = match.shown - SPAN / tickLength(match);
    this.commands = [...this.commands.filter((c) => c.shown < from), ...commands].filter((c) => c.shown > oldest);
    this.match = match;
    const legend = FATES.map(([fate, words, colour]) => {
      const dot = el("i", "dot");
      dot.style.background = colour;
      const count = el("b", fate, `${this.commands.filter((c) => c.fate === fate).length}`);
      return el("span", "person", dot, words, count);
    });
    fill(byId("legend"), legend);
    this.draw(match);
  }

  private draw(match: Match) {
    const canvas = byId<HTMLCanvasElement>("timeline");
    const lane = match.players.length > 12 ? 16 : 28;
    const bottom = TOP + lane * Math.max(match.players.length, 1);
    canvas.style.height = `${bottom + AXIS}px`;
    const { g, width } = surface(canvas);
    const perTick = ((width - LABELS - 4) * tickLength(match)) / SPAN;
    const x = (tick: number) => Math.max(LABELS, width - 4 - (match.shown - tick) * perTick);
    g.font = "11px system-ui, sans-serif";
    g.textBaseline = "middle";
    g.textAlign = "right";

    for (let s = 0; s < SPAN / 1000; s++) {
      const at = Math.round(x(match.shown - (s * 1000) / tickLength(match)));
      g.fillStyle = "#232d42";
      g.fillRect(at, TOP, 1, bottom - TOP);
      g.fillStyle = "#8d99b3";
      if (s % 2 === 0) g.fillText(s ? `−${s} s` : "now", at + (s ? 12 : 2), bottom + 12);
    }
    let label = width;
    for (const [words, tick, colour] of [
      ["shown", match.shown, "#e4e9f4"],
      ["sealed", match.sealed, "#6ea8ff"],
      ["final", match.final, "#9ece6a"],
    ] as const) {
      g.fillStyle = colour;
      g.fillRect(Math.round(x(tick)), TOP - 3, 1, bottom - TOP + 3);
      label = Math.min(label, x(tick) + 3);
      g.fillText(words, label, 9);
      label -= g.measureText(words).width + 8;
    }

    g.textAlign = "left";
    g.font = "12px system-ui, sans-serif";
    const middle = new Map(match.players.map((p, i) => [p.seat, TOP + lane * (i + 0.5)]));
    for (const { seat, player } of match.players) {
      const y = middle.get(seat) ?? 0;
      g.fillStyle = "#6ea8ff0a";
      g.fillRect(LABELS, y - lane / 2 + 2, width - LABELS - 4, lane - 4);
      g.fillStyle = seatColour(seat);
      g.fillText(player.length > 18 ? `${player.slice(0, 17)}…` : player, 0, y, LABELS - 10);
    }
    for (const [fate, , colour] of FATES) {
      g.fillStyle = colour;
      const tall = lane * (fate === "deferred" || fate === "dropped" ? 0.75 : 0.45);
      for (const c of this.commands) {
        const y = middle.get(c.seat);
        if (c.fate === fate && y && c.shown <= match.shown)
          g.fillRect(Math.round(x(c.shown)) - 1, y - tall / 2, 2, tall);
      }
    }
  }
}
