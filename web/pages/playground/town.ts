import type { Drawn } from "../../src/index.js";
import type { Match } from "../shared/api.js";
import { seatColour, surface } from "../shared/dom.js";
import { METRE } from "./arena.js";
import { FAR, Field, Kind, NEAR } from "./plaza.js";
import { type Context, circle, hull, outline, type Picture, paintAt } from "./shapes.js";

type Point = { x: number; y: number };
type Area = readonly [number, number, number, number];

/** The side of the picture: a little more than a player sees. */
const SPAN = 2 * FAR + 6 * METRE;
const DUEL: Area = [0, 0, 12 * METRE, 12 * METRE];
const TEAMS: Record<string, string> = { blue: "#6ea8ff", orange: "#ffb454" };

/** Draws plaza, around the player. The game's y axis points up. */
export class Town {
  private centre: Point = { x: 0, y: 0 };
  private scale = 1;
  private width = 0;

  constructor(private readonly canvas: HTMLCanvasElement) {}

  toField = (x: number, y: number) => ({
    x: this.centre.x + (x - this.width / 2) / this.scale,
    y: this.centre.y - (y - this.width / 2) / this.scale,
  });

  private place({ x, y }: Point): [number, number] {
    return [this.width / 2 + (x - this.centre.x) * this.scale, this.width / 2 - (y - this.centre.y) * this.scale];
  }

  /** An area's left, top, width and height on the canvas. */
  private box([x0, y0, x1, y1]: Area): Area {
    return [...this.place({ x: x0, y: y1 }), (x1 - x0) * this.scale, (y1 - y0) * this.scale];
  }

  draw({ view, own, ghost, match, zone, nodes }: Picture) {
    const { g, width } = surface(this.canvas);
    const here = match?.zones?.find((z) => z.name === zone);
    if (!match || !here) return;
    // The duel is on no map. A spectator, who has no avatar, gets the middle of its zone.
    const [x0, y0, x1, y1] = here.area ?? DUEL;
    const following = own && here.area;
    this.centre = following ? own : { x: (x0 + x1) / 2, y: (y0 + y1) / 2 };
    [this.width, this.scale] = [width, width / (here.area ? SPAN : SPAN / 3)];
    g.font = "12px system-ui, sans-serif";
    g.lineJoin = "round";
    g.textAlign = "left";

    for (const z of here.area ? (match.zones ?? []).filter((z) => z.area) : [here]) {
      const colour = z.node ? seatColour(3 + nodes.findIndex((n) => n.name === z.node)) : "#ff6b7a";
      this.zone(g, z.area ?? DUEL, `${z.name} · ${z.node || "moving"}`, colour, z === here);
    }
    if (following) {
      this.sight(g, NEAR, "Near: every change");
      this.sight(g, FAR, "Far: five times a second");
    }
    const r = Math.max(0.6 * METRE * this.scale, 6);
    if (ghost && own) this.at(g, ghost.pos, (ghost.angle * Math.PI) / 0x8000, "#e4e9f4b0", () => outline(g, r));
    for (const e of view) {
      if (e.state.kind === Kind.item) this.at(g, e, Math.PI / 4, "#9ece6a", () => g.fillRect(-2.5, -2.5, 5, 5));
      else this.walker(g, e, r, match, e === own);
    }
  }

  private at(g: Context, point: Point, angle: number, colour: string, paint: () => void) {
    paintAt(g, this.place(point), angle, colour, paint);
  }

  /** Zones of one node have one colour. */
  private zone(g: Context, area: Area, label: string, colour: string, own: boolean) {
    const [x, y, w, h] = this.box(area);
    g.fillStyle = `${colour}${own ? "26" : "0d"}`;
    g.fillRect(x, y, w, h);
    g.strokeStyle = `${colour}${own ? "" : "60"}`;
    g.strokeRect(x + 1, y + 1, w - 2, h - 2);
    // The label stays in sight for as long as there is room for it in the zone.
    g.fillStyle = colour;
    const [left, top] = [Math.max(x, 0), Math.max(y, 0)];
    const room = Math.min(x + w, this.width) - left > g.measureText(label).width + 12 && y + h - top > 24;
    if (room) g.fillText(label, left + 8, top + 17);
  }

  private sight(g: Context, reach: number, label: string) {
    const { x, y } = this.centre;
    const [left, top, side] = this.box([x - reach, y - reach, x + reach, y + reach]);
    g.save();
    g.fillStyle = g.strokeStyle = "#e4e9f490";
    g.setLineDash([4, 5]);
    g.strokeRect(left, top, side, side);
    g.fillText(label, left + 6, top + side - 7, side - 12);
    g.restore();
  }

  /** A player's entity is twice its visitor's number, in whichever zone it is seen. */
  private walker(g: Context, e: Drawn, r: number, match: Match, own: boolean) {
    const who = match.players.find((p) => p.visitor === e.state.id / 2);
    const colour = TEAMS[who?.team ?? ""] ?? "#8d99b3";
    this.at(g, e, e.angle, colour, () => g.fill(hull(r)));
    this.at(g, e, 0, "#e4e9f4", () => {
      if (own) g.stroke(circle(1.4 * r));
      g.textAlign = "center";
      if (who && (own || !who.player.startsWith("Bot "))) g.fillText(who.player, 0, -1.4 * r - 6, 110);
      g.fillStyle = "#9ece6a";
      const items = e.state.fields[Field.items];
      for (let i = 0; i < items; i++) g.fillRect(4 * i - 2 * items, 1.4 * r + 3, 3, 3);
    });
  }
}
