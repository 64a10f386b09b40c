import type { Controls, Drawn } from "../../src/index.js";
import { clamp } from "../../src/time.js";
import { MAX_SIDE, TURN } from "./arena.js";

const KEYS = [
  "KeyW",
  "KeyA",
  "KeyS",
  "KeyD",
  "ArrowLeft",
  "ArrowRight",
  "ArrowUp",
  "ArrowDown",
  "Space",
  "KeyE",
  "KeyQ",
];

/** Turns the keyboard and the mouse into the sticks of arena and plaza, which are relative to where the ship faces. */
export class Pilot {
  private readonly held = new Set<string>();
  /** On the canvas, since the field can move under a pointer that is still. */
  private target?: { x: number; y: number };
  /** The turning that was asked for lately, in radians. */
  private turned: { at: number; by: number }[] = [];
  private turn = 0;
  private at = 0;

  constructor(
    canvas: HTMLCanvasElement,
    private readonly toField: (x: number, y: number) => { x: number; y: number },
    on: { change(): void; act(code: string): void },
  ) {
    const press = (code: string, down: boolean) => {
      if (down === this.held.has(code)) return;
      if (down) this.held.add(code);
      else this.held.delete(code);
      if (down && (code === "ArrowLeft" || code === "ArrowRight")) this.target = undefined;
      on.change();
      if (down) on.act(code === "Mouse2" ? "KeyE" : code);
    };
    addEventListener("keydown", (e) => {
      // A control that has the focus keeps the keys that work it.
      const theirs = e.code.startsWith("Key") ? "input[type=text]" : "input, select, button";
      if (!KEYS.includes(e.code) || e.ctrlKey || e.metaKey || e.altKey || document.activeElement?.matches(theirs))
        return;
      e.preventDefault();
      press(e.code, true);
    });
    addEventListener("keyup", (e) => press(e.code, false));
    addEventListener("blur", () => {
      this.held.clear();
      this.target = undefined;
      on.change();
    });
    canvas.addEventListener("mousedown", (e) => press(`Mouse${e.button}`, true));
    addEventListener("mouseup", (e) => press(`Mouse${e.button}`, false));
    canvas.addEventListener("contextmenu", (e) => e.preventDefault());
    canvas.addEventListener("mousemove", (e) => {
      this.target = { x: e.offsetX, y: e.offsetY };
    });
  }

  /** The ship as drawn shows a change of the controls after `lag` ms; aiming allows for that, or it would swing. */
  controls(ship: Drawn | undefined, lag: number): Controls {
    const now = performance.now();
    const step = Math.min(now - this.at, 500);
    this.turned = [...this.turned, { at: now, by: this.turn * TURN * step }].filter((t) => t.at > now - lag);
    this.at = now;
    const heading = this.turned.reduce((sum, t) => sum + t.by, ship?.angle ?? 0);
    const axis = (plus: string, minus: string) => Number(this.held.has(plus)) - Number(this.held.has(minus));

    this.turn = 4 * axis("ArrowLeft", "ArrowRight");
    if (ship && this.target) {
      const target = this.toField(this.target.x, this.target.y);
      const off = Math.atan2(target.y - ship.y, target.x - ship.x) - heading;
      const within = Math.max(70, 2 * step) + lag / 2;
      this.turn = clamp(Math.round(Math.atan2(Math.sin(off), Math.cos(off)) / TURN / within), -20, 20);
    }
    const [x, y] = [axis("KeyD", "KeyA"), axis("KeyW", "KeyS")];
    const push = MAX_SIDE / (Math.hypot(x, y) || 1);
    const [sin, cos] = [Math.sin(heading), Math.cos(heading)];
    const forward = Math.round((x * cos + y * sin) * push) + MAX_SIDE * axis("ArrowUp", "ArrowDown");
    return {
      buttons: Number(this.held.has("Space") || this.held.has("Mouse0")),
      data: Uint8Array.of(forward, Math.round((x * sin - y * cos) * push), this.turn),
    };
  }
}
