/** Draws entity views from above. It knows no game: the picture grows to hold all that it has been shown. */
import { byId, millis, seatColour, setText, surface } from "../shared/dom.js";
import { type Palette, PROMISE } from "./parts.js";
import type { Figure, Names, Scene, Zone } from "./replies.js";
import type { Visit } from "./requests.js";

const [MARGIN, MAX_LABELS, REACH] = [34, 40, 24];

/** A scene, and who had its seats. */
export interface Shot {
  scene: Scene;
  names: Names;
}

export interface Picture {
  shots: Shot[];
  /** The scenes before, oldest first, for the trails. */
  before: Scene[];
  zones: Zone[];
  /** Round trips, by player. */
  trips: Map<string, number>;
  /** The players that a key event concerns. */
  marked: string[];
}

interface Drawn {
  figure: Figure;
  player?: string;
  x: number;
  y: number;
}

export class Stage {
  private readonly canvas = byId<HTMLCanvasElement>("stage");
  private bounds?: [number, number, number, number];
  private drawn: Drawn[] = [];
  private picked?: number;
  private latest?: Picture;
  /** The boxes of this picture's labels. */
  private labelled: { from: number; to: number; y: number }[] = [];

  constructor(
    visit: Visit,
    private readonly palette: Palette,
  ) {
    visit.on("stage", "click", ({ offsetX, offsetY }) => {
      const distance = (d: Drawn) => Math.hypot(d.x - offsetX, d.y - offsetY);
      const near = this.drawn.filter((d) => distance(d) < REACH).sort((a, b) => distance(a) - distance(b));
      this.picked = near[0]?.figure.id;
      this.redraw();
    });
    addEventListener("resize", () => this.redraw(), { signal: visit.signal });
  }

  /** Forgets the extent, for another zone. */
  reset() {
    this.bounds = this.picked = undefined;
  }

  private redraw() {
    if (this.latest) this.draw(this.latest);
  }

  private include(x: number, y: number) {
    const [left, top, right, bottom] = this.bounds ?? [x, y, x, y];
    this.bounds = [Math.min(left, x), Math.min(top, y), Math.max(right, x), Math.max(bottom, y)];
  }

  draw(picture: Picture) {
    const { shots, before, zones, trips, marked } = picture;
    [this.latest, this.labelled] = [picture, []];
    // Near a border, a zone also shows its neighbour's entities, but without their owners.
    const figures = new Map<number, { figure: Figure; player?: string }>();
    for (const { scene, names } of shots) {
      for (const figure of scene.entities ?? []) {
        if (!figures.get(figure.id)?.figure.avatar) figures.set(figure.id, { figure, player: names[figure.owner] });
        this.include(figure.pos[0], figure.pos[1]);
      }
    }
    for (const { area } of zones) for (const i of area ? [0, 2] : []) this.include(area?.[i] ?? 0, area?.[i + 1] ?? 0);

    const { g, width, height } = surface(this.canvas);
    const [left, top, right, bottom] = this.bounds ?? [0, 0, 0, 0];
    const scale = Math.min((width - 2 * MARGIN) / (right - left || 1), (height - 2 * MARGIN) / (bottom - top || 1));
    const place = ([x, y]: number[]) => ({
      x: width / 2 + (x - (left + right) / 2) * scale,
      y: height / 2 + (y - (top + bottom) / 2) * scale,
    });
    this.drawn = [...figures.values()].map((f) => ({ ...f, ...place(f.figure.pos) }));
    g.font = "11px system-ui, sans-serif";
    g.textBaseline = "top";
    for (const { area, name, node } of zones) {
      if (!area) continue;
      const [from, to] = [place(area), place(area.slice(2))];
      g.strokeStyle = "#2f3b56";
      g.strokeRect(from.x, from.y, to.x - from.x, to.y - from.y);
      g.fillStyle = "#66738f";
      g.fillText(node ? `${name} · ${node}` : name, from.x + 5, from.y + 5, to.x - from.x - 10);
    }
    const earlier = before.map((scene) => new Map(scene.entities?.map((f) => [f.id, f.pos])));
    for (const d of this.drawn) {
      const path = earlier.map((positions) => positions.get(d.figure.id)).map((pos) => pos && place(pos));
      this.trail(g, d, path, Math.min(width, height) / 6);
    }
    const avatars = this.drawn.filter((d) => d.figure.avatar);
    for (const d of this.drawn) if (!d.figure.avatar) this.body(g, d, false);
    const isMarked = (d: Drawn) => marked.includes(d.player ?? "");
    for (const d of avatars) this.body(g, d, isMarked(d));
    // A label that finds no room is left out, so the marked players choose first.
    const others = avatars.length <= MAX_LABELS ? avatars.filter((d) => !isMarked(d)) : [];
    for (const d of [...avatars.filter(isMarked), ...others])
      if (d.player) this.label(g, d, trips.get(d.player), width);
    this.canvas.ariaLabel = `${this.drawn.length} entities, of which ${avatars.length} are avatars`;
    this.describe();
  }

  private colour({ figure, player }: Drawn) {
    return player ? this.palette.colour(player) : `${seatColour(figure.kind)}99`;
  }

  /** Goes back along an entity's path until it is absent, or has jumped. */
  private trail(g: CanvasRenderingContext2D, d: Drawn, path: ({ x: number; y: number } | undefined)[], jump: number) {
    let last: { x: number; y: number } = d;
    g.beginPath();
    g.moveTo(d.x, d.y);
    for (const point of path.toReversed()) {
      if (!point || Math.hypot(point.x - last.x, point.y - last.y) > jump) break;
      g.lineTo(point.x, point.y);
      last = point;
    }
    g.strokeStyle = this.colour(d);
    g.globalAlpha = 0.35;
    g.stroke();
    g.globalAlpha = 1;
  }

  private body(g: CanvasRenderingContext2D, d: Drawn, marked: boolean) {
    const { x, y, figure } = d;
    const radius = figure.avatar ? 7 : d.player ? 2.5 : 3.5;
    g.fillStyle = g.strokeStyle = this.colour(d);
    g.beginPath();
    if (figure.avatar || d.player) g.arc(x, y, radius, 0, 2 * Math.PI);
    else g.rect(x - radius, y - radius, 2 * radius, 2 * radius);
    if (figure.secret) g.stroke();
    else g.fill();
    if (figure.avatar) {
      const angle = ((figure.angle ?? 0) / 65536) * 2 * Math.PI;
      g.beginPath();
      g.moveTo(x, y);
      g.lineTo(x + 14 * Math.cos(angle), y + 14 * Math.sin(angle));
      g.stroke();
    }
    if (marked || figure.id === this.picked) {
      g.strokeStyle = "#e4e9f4";
      g.beginPath();
      g.arc(x, y, radius + 5, 0, 2 * Math.PI);
      g.stroke();
    }
  }

  private label(g: CanvasRenderingContext2D, { x, y, player = "" }: Drawn, trip: number | undefined, width: number) {
    const name = player.length > 16 ? `${player.slice(0, 8)}…${player.slice(-7)}` : player;
    const rtt = trip ? ` ${millis(trip)}` : "";
    const [own, all] = [g.measureText(name).width, g.measureText(name + rtt).width];
    const from = Math.min(Math.max(x - all / 2, 2), width - all - 2);
    const isFree = (at: number) =>
      !this.labelled.some((l) => l.from < from + all && from < l.to && Math.abs(l.y - at) < 12);
    const hides = (at: number) => (d: Drawn) =>
      d.figure.avatar && d.x > from - 8 && d.x < from + all + 8 && Math.abs(d.y - at - 6) < 13;
    const free = [y + 15, y - 26, y + 28].filter(isFree);
    const top = free.find((at) => !this.drawn.some(hides(at))) ?? free[0];
    if (top === undefined) return;
    this.labelled.push({ from, to: from + all, y: top });
    g.fillStyle = "#0a0e16b0";
    g.fillRect(from - 2, top - 1, all + 4, 13);
    g.fillStyle = "#e4e9f4";
    g.fillText(name, from, top);
    g.fillStyle = (trip ?? 0) > PROMISE ? "#ffb454" : "#8d99b3";
    g.fillText(rtt, from + own, top);
  }

  private describe() {
    const d = this.drawn.find(({ figure }) => figure.id === this.picked);
    if (!d) {
      setText("entity", this.drawn.length ? "Click an entity for its fields. A hollow one is secret." : "");
      return;
    }
    const { id, kind, pos, fields = [], text, secret } = d.figure;
    const facts = [`Entity ${id}`, `kind ${kind}`, `at ${pos.join(", ")}`, `fields [${fields.join(", ")}]`];
    setText("entity", [...facts, secret && "secret", text, d.player && `of ${d.player}`].filter(Boolean).join(" · "));
  }
}
