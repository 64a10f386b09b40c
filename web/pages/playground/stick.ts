/** How far from the middle a finger must be to count, and to push all the way, in radii of the stick. */
const [DEAD, FULL] = [0.15, 0.7];

/** A thumbstick on a touch screen. Its element holds the knob. */
export class Stick {
  /** At most 1 long, with y pointing up. It is missing at rest. */
  push?: { x: number; y: number };
  private finger?: number;

  constructor(element: HTMLElement, changed: () => void) {
    const knob = element.firstElementChild as HTMLElement;
    const set = (push?: Stick["push"]) => {
      this.push = push;
      knob.style.translate = push ? `${50 * push.x}% ${-50 * push.y}%` : "";
      changed();
    };
    const follow = ({ pointerId, clientX, clientY }: PointerEvent) => {
      if (pointerId !== this.finger) return;
      const { left, top, width } = element.getBoundingClientRect();
      const [x, y] = [(2 * (clientX - left)) / width - 1, 1 - (2 * (clientY - top)) / width];
      const length = Math.hypot(x, y);
      set(length < DEAD ? undefined : { x: x / Math.max(length, FULL), y: y / Math.max(length, FULL) });
    };
    const lift = ({ pointerId }: PointerEvent) => {
      if (pointerId !== this.finger) return;
      this.finger = undefined;
      set();
    };
    element.addEventListener("pointerdown", (e) => {
      this.finger = e.pointerId;
      element.setPointerCapture(e.pointerId);
      follow(e);
    });
    element.addEventListener("pointermove", follow);
    addEventListener("pointerup", lift);
    addEventListener("pointercancel", lift);
  }
}
