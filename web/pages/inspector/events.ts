/** A match's key events, from their stream. */
import { byId, el, fill, setText } from "../shared/dom.js";
import { button, bytesOf, isolated, type Palette, pressed, readable, toned, whole } from "./parts.js";
import type { KeyEvent, Match } from "./replies.js";
import type { Visit } from "./requests.js";
import { clock, tickOf } from "./watch.js";

const [MAX_KEPT, MAX_LISTED] = [20_000, 200];

/** An event's data as names and values, if it is a JSON object. */
export function fieldsOf({ data }: KeyEvent): [string, unknown][] | undefined {
  try {
    const value = JSON.parse(new TextDecoder().decode(bytesOf(data)));
    return value?.constructor === Object ? Object.entries(value) : undefined;
  } catch {
    return undefined;
  }
}

export const valueText = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));

export const plainText = (e: KeyEvent) => (e.reason ? `${e.reason}: ${e.detail ?? ""}` : readable(e.data));

export class KeyEvents {
  private events: KeyEvent[] = [];
  /** Whether the stream has been read up to its end. */
  private complete = false;
  private chosen?: number;
  /** The list stands still under a mouse, so that a click meets the event that it was aimed at. */
  private aimedAt = false;

  constructor(
    visit: Visit,
    private readonly match: Match,
    private readonly palette: Palette,
    private readonly onChoose: (event: KeyEvent) => void,
  ) {
    byId<HTMLInputElement>("event-filter").value = "";
    this.show();
    visit.on("event-filter", "input", () => this.show());
    visit.on("events", "pointerenter", ({ pointerType }) => {
      this.aimedAt = pointerType === "mouse";
    });
    visit.on("events", "pointerleave", () => {
      this.aimedAt = false;
    });
    visit.on("events", "click", (event) => this.choose(Number(pressed(event))));
    let [from, linked] = [0, Number(visit.query.get("event"))];
    void visit.every(500, async () => {
      const query = { nonce: match.nonce, from };
      const { events, next } = await visit.get<{ events: KeyEvent[]; next: number }>(
        `matches/${match.id}/events`,
        query,
      );
      const more = next !== from;
      from = next;
      this.complete ||= !more;
      this.events = [...this.events, ...events].slice(-MAX_KEPT);
      if (this.choose(linked)) linked = 0;
      if (!this.aimedAt) this.show();
      return more ? 20 : undefined;
    });
  }

  private choose(seq: number) {
    const event = this.events.find((e) => e.seq === seq);
    if (!event) return false;
    this.chosen = seq;
    history.replaceState(null, "", `#${this.match.id}?event=${seq}`);
    for (const b of byId("events").querySelectorAll("button")) b.classList.toggle("chosen", +b.value === seq);
    this.onChoose(event);
    return true;
  }

  private show() {
    const text = byId<HTMLInputElement>("event-filter").value.trim().toLowerCase();
    const passing = this.events.filter((e) => [e.kind, e.player].some((word) => word?.toLowerCase().includes(text)));
    const items = passing.slice(-MAX_LISTED).map((e) => {
      const fields = fieldsOf(e)?.map(([name, value]) => `${name} ${valueText(value)}`);
      const item = button(
        e.seq === this.chosen ? "item chosen" : "item",
        `${e.seq}`,
        el("span", "what", el("b", "", e.kind), e.player ? this.palette.person(e.player) : ""),
        toned("dim", clock(e.tick * tickOf(this.match, e.zone))),
        toned("dim", isolated(fields?.join(" · ") ?? plainText(e))),
        toned("dim", e.zone ?? ""),
      );
      return el("li", "", item);
    });
    fill(byId("events"), items.reverse());
    setText("event-count", passing.length > MAX_LISTED ? `the last ${MAX_LISTED} of ${whole(passing.length)}` : "");
    const none = text ? "None fits the filter." : "The match has none so far.";
    setText("no-events", passing.length ? "" : this.complete ? none : "Reading…");
  }
}
