/** What arena and plaza are both drawn from, and with. */
import type { Drawn, Entity } from "../../src/index.js";
import type { Match } from "../shared/api.js";

export type Context = CanvasRenderingContext2D;

export interface Picture {
  view: Drawn[];
  own?: Drawn;
  /** The player's ship as the zone last sent it. */
  ghost?: Readonly<Entity>;
  name(seat: number): string | undefined;
  match?: Match;
  zone?: string;
  nodes: { name: string }[];
}

/** Paints around a point of the canvas, turned by one of the game's angles. */
export function paintAt(g: Context, point: [number, number], angle: number, colour: string, paint: () => void) {
  g.save();
  g.translate(...point);
  g.rotate(-angle);
  g.fillStyle = g.strokeStyle = colour;
  paint();
  g.restore();
}

export function circle(r: number) {
  const path = new Path2D();
  path.arc(0, 0, r, 0, 2 * Math.PI);
  return path;
}

export const hull = (r: number) =>
  new Path2D(`M${r} 0L${-0.75 * r} ${0.7 * r}L${-0.35 * r} 0L${-0.75 * r} ${-0.7 * r}Z`);

export function outline(g: Context, r: number) {
  g.lineWidth = 1.5;
  g.setLineDash(r > 10 ? [3, 4] : []);
  g.stroke(hull(r));
}
