import type { Drawn, MatchEvent } from "../../src/index.js";
import { clamp } from "../../src/time.js";
import { seatColour, surface } from "../shared/dom.js";
import { Field, Kind, METRE, RADIUS, SIZE } from "./arena.js";
import { type Context, circle, hull, outline, type Picture, paintAt } from "./shapes.js";

/** Room around the field, so that a ship at its edge is whole. */
const MARGIN = METRE;
/** How long each kind of event shows, in milliseconds. */
const LASTS: Record<string, number> = { beam: 260, hit: 220, death: 600 };

/** Draws the arena. The game's y axis points up. */
export class Stage {
  private effects: { kind: string; seat: number; at: number }[] = [];

  constructor(private readonly canvas: HTMLCanvasElement) {}

  toField = (x: number, y: number) => {
    const scale = (SIZE + 2 * MARGIN) / this.canvas.clientWidth;
    return { x: x * scale - MARGIN, y: SIZE + MARGIN - y * scale };
  };

  event({ kind, seat }: MatchEvent) {
    if (LASTS[kind]) this.effects = [...this.effects.slice(-32), { kind, seat, at: performance.now() }];
  }

  draw({ view, own, ghost, name }: Picture) {
    const { g, width } = surface(this.canvas);
    const scale = width / (SIZE + 2 * MARGIN);
    const r = RADIUS * scale;
    const place = (p: { x: number; y: number }): [number, number] => [
      (p.x + MARGIN) * scale,
      (SIZE + MARGIN - p.y) * scale,
    ];
    const at = (p: { x: number; y: number }, angle: number, colour: string, paint: () => void) =>
      paintAt(g, place(p), angle, colour, paint);

    grid(g, MARGIN * scale, SIZE * scale);
    g.font = "12px system-ui, sans-serif";
    g.textAlign = "center";
    g.lineJoin = g.lineCap = "round";
    if (ghost && own && ghost.fields[Field.health] > 0) {
      at(ghost.pos, (ghost.angle * Math.PI) / 0x8000, "#e4e9f4b0", () => outline(g, r));
    }
    for (const e of view) {
      const { kind, owner, fields, vel } = e.state;
      if (kind === Kind.bullet) at(e, Math.atan2(vel.y, vel.x), seatColour(owner), () => bullet(g, r));
      else if (kind !== Kind.player) at(e, 0, kind === Kind.health ? "#9ece6a" : "#b69cff", () => item(g, r, kind));
      else if (fields[Field.health] > 0) {
        at(e, e.angle, seatColour(owner), () => ship(g, r, e, e === own));
        at(e, 0, seatColour(owner), () => {
          g.fillRect(-r, -1.5 * r, (2 * r * fields[Field.health]) / 100, 3);
          g.globalAlpha = 0.2;
          g.fillRect(-r, -1.5 * r, 2 * r, 3);
          g.globalAlpha = 1;
          g.fillStyle = e === own ? "#e4e9f4" : "#8d99b3";
          const [x, y] = place(e);
          g.fillText(name(owner) ?? "", clamp(x, 44, width - 44) - x, y < 2.6 * r ? 2 * r : -1.5 * r - 6, 110);
        });
      }
    }

    const now = performance.now();
    this.effects = this.effects.filter((effect) => now - effect.at < LASTS[effect.kind]);
    for (const { kind, seat, at: began } of this.effects) {
      const e = view.find((e) => e.state.avatar && e.state.owner === seat);
      const age = (now - began) / LASTS[kind];
      if (!e) continue;
      at(e, e.angle, kind === "hit" ? "#ffffff" : seatColour(seat), () => {
        g.globalAlpha = 1 - age;
        g.lineWidth = 3;
        if (kind === "beam") g.fillRect(r, -2, 1.5 * width, 4);
        else g.stroke(circle(r * (1 + age * (kind === "hit" ? 0.5 : 3))));
      });
    }
  }
}

function grid(g: Context, from: number, size: number) {
  g.fillStyle = "#6ea8ff14";
  for (let i = 1; i < 10; i++) {
    const along = Math.round(from + (size * i) / 10);
    g.fillRect(along, from, 1, size);
    g.fillRect(from, along, size, 1);
  }
  g.strokeStyle = "#6ea8ff40";
  g.strokeRect(Math.round(from) + 0.5, Math.round(from) + 0.5, Math.round(size), Math.round(size));
}

function ship(g: Context, r: number, e: Drawn, own: boolean) {
  g.globalAlpha = 0.1;
  g.fill(circle(1.15 * r));
  if (own) {
    g.globalAlpha = 0.5;
    g.stroke(circle(1.15 * r));
    for (let dot = 2; dot < 9; dot++) g.fillRect(dot * r, -1, 2, 2);
  }
  g.globalAlpha = e.state.fields[Field.cloaked] ? 0.35 : 1;
  g.fill(hull(r));
}

function bullet(g: Context, r: number) {
  g.fill(circle(0.18 * r));
  g.globalAlpha = 0.3;
  g.fill(new Path2D(`M0 ${0.18 * r}L${-2.2 * r} 0L0 ${-0.18 * r}Z`));
}

function item(g: Context, r: number, kind: number) {
  const a = 0.3 * r;
  g.lineWidth = 2.5;
  g.stroke(new Path2D(kind === Kind.health ? `M${-a} 0H${a}M0 ${-a}V${a}` : `M${-a} 0L0 ${-a}L${a} 0L0 ${a}Z`));
  g.globalAlpha = 0.15;
  g.fill(circle(0.7 * r));
}
