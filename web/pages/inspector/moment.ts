/** Explains a key event: the picture at its tick, and the commands that led to it. */
import { sleep } from "../shared/api.js";
import { byId, el, fill } from "../shared/dom.js";
import { fieldsOf, plainText, valueText } from "./events.js";
import { known } from "./health.js";
import {
  type Cell,
  isolated,
  latency,
  MISSING,
  outside,
  type Palette,
  readable,
  SHARES,
  shares,
  table,
  toned,
  traceLink,
} from "./parts.js";
import type { Deed, KeyEvent, Match, Names } from "./replies.js";
import { encode, type Visit } from "./requests.js";
import { clock, tickOf, type Watch } from "./watch.js";

/** The fields of an event's JSON whose number is taken for a seat. */
const SEAT_FIELDS = ["by", "killer", "attacker", "assist", "target", "victim", "seat"];
/** A client reports an action's times with its next ping, so those before a fresh event are still to come. */
const REPORTED_AFTER = 1500;
const ACTIONS = ["input", "command", "dropped"];

const playerIn = (names: Names, [name, value]: [string, unknown]) =>
  SEAT_FIELDS.includes(name) && typeof value === "number" ? names[value] : undefined;

function involved(event: KeyEvent, names: Names) {
  const others = (fieldsOf(event) ?? []).map((field) => playerIn(names, field) ?? []);
  return [...new Set([event.player ?? [], ...others].flat())];
}

function deedText(d: Deed) {
  if (d.dropped) return toned("bad", `dropped: ${d.dropped}`);
  const details = [
    d.kind === "input" && `buttons ${(d.buttons ?? 0).toString(2).padStart(4, "0")}`,
    d.rewind && `rewound ${d.rewind} ticks`,
    readable(d.data),
  ];
  const text = isolated(details.filter(Boolean).join(" · "));
  return el("span", "words", el("b", ACTIONS.includes(d.kind) ? "" : "warn", d.kind), toned("dim", text));
}

export class Moment {
  private event?: KeyEvent;
  private names: Names = {};
  /** Counts the requests, so that an overtaken one shows nothing. */
  private asked = 0;

  constructor(
    private readonly visit: Visit,
    private readonly match: Match,
    private readonly watch: Watch,
    private readonly palette: Palette,
  ) {
    byId("moment").hidden = true;
    byId<HTMLInputElement>("everybody").checked = false;
    visit.on("everybody", "change", () => this.showDeeds());
  }

  async show(event: KeyEvent) {
    this.event = event;
    this.asked++;
    const names = await this.watch.seek(event.tick, event.zone ?? "main", (seats) => involved(event, seats));
    if (this.event !== event || this.visit.signal.aborted) return;
    this.names = names ?? {};
    const facts: Cell[][] = fieldsOf(event)?.map((field) => {
      const player = playerIn(this.names, field);
      return [
        toned("dim", isolated(field[0])),
        " ",
        player ? this.palette.person(player) : isolated(valueText(field[1])),
      ];
    }) ?? [[isolated(plainText(event))]];
    if (event.trace) facts.push([toned("dim", "the backend's trace "), traceLink(known.cluster, event.trace)]);
    const when = `${clock(event.tick * tickOf(this.match, event.zone))} · tick ${event.tick}`;
    fill(byId("what"), [
      el("span", "what", el("b", "", event.kind), event.player ? this.palette.person(event.player) : ""),
      ...facts.map((fact) => el("span", "", ...fact)),
      toned("dim", event.zone ? `${when} of ${event.zone}` : when),
    ]);
    table("deeds", [], []);
    byId("moment").hidden = false;
    await this.showDeeds();
    if (this.visit.signal.aborted) return;
    byId("watch").scrollIntoView();
    await sleep(REPORTED_AFTER);
    if (this.event === event && !this.visit.signal.aborted) await this.showDeeds();
  }

  private async showDeeds() {
    const [event, turn] = [this.event, ++this.asked];
    if (!event) return;
    const player = byId<HTMLInputElement>("everybody").checked ? [] : involved(event, this.names);
    const query = { nonce: this.match.nonce, zone: event.zone, tick: event.tick, player };
    const deeds = await this.visit.get<Deed[]>(`matches/${this.match.id}/moment`, query, 35_000).catch((e: Error) => e);
    if (turn !== this.asked || this.visit.signal.aborted) return;
    if (deeds instanceof Error) return fill(byId("moment-note"), [toned("bad", deeds.message)]);
    const longest = Math.max(...deeds.map((d) => d.measured?.took_ms ?? 0));
    const rows = deeds.map((d) => [
      d.player ? this.palette.person(d.player) : toned("dim", "a backend"),
      d.tick === event.tick
        ? "same tick"
        : `−${((event.tick - d.tick) * tickOf(this.match, event.zone)).toFixed(0)} ms`,
      deedText(d),
      latency(d.measured?.took_ms),
      d.measured ? shares(d.measured, longest) : MISSING,
      traceLink(known.cluster, d.measured?.trace),
    ]);
    table("deeds", ["player", "#when", "action", "#took", SHARES, "#trace"], rows.reverse());
    fill(byId("moment-note"), [el("span", "", ...this.note(deeds))]);
  }

  private note(deeds: Deed[]): Cell[] {
    const { jaeger, tracing } = known.cluster;
    if (deeds.length === 0) return ["These players did nothing new in the 2 s before."];
    if (!deeds.some((d) => ACTIONS.includes(d.kind) && d.player && !d.measured)) {
      return [tracing ? "A trace takes a few seconds to reach the collector." : "--otlp gives these commands traces."];
    }
    const tags = JSON.stringify({ "tickmesh.match": this.match.id });
    const search = outside(
      `${jaeger}/search${encode({ service: "tickmesh", lookback: "2d", tags })}`,
      "search for them",
    );
    return [
      "A command's times are known only if the match was being inspected then. ",
      ...(jaeger ? ["Slow and sampled ones have traces all the same: ", search] : []),
    ];
  }
}
