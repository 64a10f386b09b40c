import type { Controls, Drawn } from "../../src/index.js";
import { clamp } from "../../src/time.js";
import { byId } from "../shared/dom.js";
import { MAX_SIDE, TURN } from "./arena.js";
import { Stick } from "./stick.js";

const KEYS = /^(Key[WASDEQ]|Arrow(Left|Right|Up|Down)|Space)$/;

interface Hooks {
  /** A spectator's keys are left to the browser. */
  playing(): boolean;
  toField(x: number, y: number): { x: number; y: number };
  change(): void;
  act(code: string): void;
}

/** Turns keys, the mouse and fingers into the sticks of arena and plaza, which are relative to where the ship faces. */
export class Pilot {
  private readonly held = new Set<string>();
  private readonly move: Stick;
  private readonly aim: Stick;
  /** The mouse, on the canvas, since the field can move under a pointer that is still. */
  private target?: { x: number; y: number };
  /** The turning that was asked for lately, in radians. */
  private turned: { at: number; by: number }[] = [];
  private turn = 0;
  private at = 0;

  constructor(
    private readonly canvas: HTMLCanvasElement,
    private readonly on: Hooks,
  ) {
    const touched = () => {
      this.target = undefined;
      on.change();
    };
    [this.move, this.aim] = [new Stick(byId("move"), touched), new Stick(byId("aim"), touched)];
    this.listenToKeys();
    this.listenToPointers();
    useTouch(matchMedia("(pointer: coarse)").matches);
    addEventListener("blur", () => {
      this.held.clear();
      touched();
    });
  }

  private press(code: string, down: boolean) {
    if (down === this.held.has(code)) return;
    if (down) this.held.add(code);
    else this.held.delete(code);
    if (down && (code === "ArrowLeft" || code === "ArrowRight")) this.target = undefined;
    this.on.change();
    if (down) this.on.act(code === "Mouse2" ? "KeyE" : code);
  }

  /** A control keeps the keys that work it only if the visitor has tabbed to it. After a click they are the game's. */
  private listenToKeys() {
    let tabbed = false;
    const focus = () => this.canvas.focus({ preventScroll: true });
    addEventListener("pointerdown", () => {
      tabbed = false;
    });
    addEventListener("keydown", (e) => {
      const inside = (selector: string) => document.activeElement?.matches(selector);
      tabbed ||= e.code === "Tab";
      if (e.key === "Escape" || (e.key === "Enter" && inside("[type=text]"))) return focus();
      if (!KEYS.test(e.code) || e.ctrlKey || e.metaKey || e.altKey || !this.on.playing()) return;
      if (inside("[type=text]") || (tabbed && !e.code.startsWith("Key") && inside("input, select, button"))) return;
      e.preventDefault();
      focus();
      useTouch(false);
      this.press(e.code, true);
    });
    addEventListener("keyup", (e) => this.press(e.code, false));
    // While the page joins another match nobody is playing, and an arrow key would choose yet another.
    addEventListener("change", ({ target }) => tabbed || (target as Element).matches("[type=text]") || focus());
  }

  private listenToPointers() {
    const { canvas } = this;
    // A finger on the field scrolls the page. Without the default, no events of a pretended mouse follow a tap.
    canvas.addEventListener("pointerdown", (e) => {
      if (e.pointerType !== "touch") return;
      e.preventDefault();
      useTouch(true);
    });
    canvas.addEventListener("pointermove", (e) => {
      if (e.pointerType !== "touch") this.target = { x: e.offsetX, y: e.offsetY };
    });
    canvas.addEventListener("mousedown", (e) => this.press(`Mouse${e.button}`, true));
    addEventListener("mouseup", (e) => this.press(`Mouse${e.button}`, false));
    for (const button of byId("buttons").querySelectorAll("button")) {
      button.addEventListener("pointerdown", () => this.press(button.value, true));
      button.addEventListener("pointerleave", () => this.press(button.value, false));
      button.addEventListener("pointerup", () => this.press(button.value, false));
    }
    byId("stage").addEventListener("contextmenu", (e) => this.on.playing() && e.preventDefault());
  }

  /** The direction in which the ship should face, unless keys turn it. */
  private facing(ship: Drawn): { x: number; y: number } | undefined {
    if (!this.target) return this.aim.push ?? this.move.push;
    const { x, y } = this.on.toField(this.target.x, this.target.y);
    return { x: x - ship.x, y: y - ship.y };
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
    const facing = ship && this.facing(ship);
    if (facing) {
      const off = Math.atan2(facing.y, facing.x) - heading;
      const within = Math.max(70, 2 * step) + lag / 2;
      this.turn = clamp(Math.round(Math.atan2(Math.sin(off), Math.cos(off)) / TURN / within), -20, 20);
    }
    const { x, y } = this.move.push ?? { x: axis("KeyD", "KeyA"), y: axis("KeyW", "KeyS") };
    const push = MAX_SIDE / Math.max(Math.hypot(x, y), 1);
    const [sin, cos] = [Math.sin(heading), Math.cos(heading)];
    const forward = Math.round((x * cos + y * sin) * push) + MAX_SIDE * axis("ArrowUp", "ArrowDown");
    return {
      buttons: Number(this.held.has("Space") || this.held.has("Mouse0") || this.aim.push !== undefined),
      data: Uint8Array.of(forward, Math.round((x * sin - y * cos) * push), this.turn),
    };
  }
}

/** The style sheet shows sticks and buttons, or else the keys' hints. */
function useTouch(touch: boolean) {
  document.body.dataset.input = touch ? "touch" : "keys";
}
