/** The words and small elements that the inspector's views share. */
import { byId, el, fill, link, millis, person, seatColour } from "../shared/dom.js";
import type { Action, Cluster } from "./replies.js";
import { encode, type Query } from "./requests.js";

export type Cell = Node | string;

/** Stands for a figure that was not measured. */
export const MISSING = "–";

/** What tickmesh promises for a command, in milliseconds. */
export const PROMISE = 150;

export const whole = (n?: number) => n?.toLocaleString("en") ?? MISSING;
export const count = (n: number, one: string, many = `${one}s`) => `${whole(n)} ${n === 1 ? one : many}`;
export const toned = (tone: string, ...children: Cell[]) => el("span", tone, ...children);
export const latency = (ms?: number) => (ms === undefined ? MISSING : toned(ms > PROMISE ? "warn" : "", millis(ms)));

/** Text from users is isolated, so that right-to-left writing moves nothing around it. */
export const isolated = (text: string) => el("bdi", "", text);

export function duration(ms: number) {
  if (ms < 1000) return `${ms.toFixed(0)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s`;
  if (ms < 3_600_000) return `${Math.floor(ms / 60_000)} min`;
  return ms < 172_800_000 ? `${Math.floor(ms / 3_600_000)} h` : `${Math.floor(ms / 86_400_000)} days`;
}

export function size(bytes: number) {
  const unit = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return `${(bytes / 1024 ** unit).toFixed(unit ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

/** The local time, and the date unless that is today's. */
export function moment(at: string) {
  const date = new Date(at);
  const day = date.toDateString() === new Date().toDateString() ? "" : `${date.toLocaleDateString()} `;
  return Object.assign(el("time", "", day + date.toLocaleTimeString("en-GB")), { dateTime: at, title: at });
}

/** A tick is at most a second, and is written as "40ms", "1s" or "60Hz". */
export function tickLength(tick: string) {
  const n = Number.parseFloat(tick);
  return tick.endsWith("Hz") ? 1000 / n : tick.endsWith("ms") ? n : n * 1000;
}

export const viewAddress = (view: string, query: Query = {}) => `#/${view}${encode(query)}`;
export const matchLink = (id: string) => link(`#${id}`, id);
export const nodeLink = (node: string) => link(viewAddress("matches", { node }), node);

export function chip(href: string, chosen: boolean, ...children: Cell[]) {
  return Object.assign(link(href, ...children), { className: chosen ? "chip chosen" : "chip" });
}

/** A button in a list that is refreshed. The list's listener finds it with `pressed`. */
export function button(className: string, value: string, ...children: Cell[]) {
  return Object.assign(el("button", className, ...children), { type: "button", value });
}

export const pressed = (event: Event) => (event.target as Element).closest("button")?.value;

export function bar(...shares: number[]) {
  const parts = shares.map((share) => {
    const part = el("i");
    part.style.width = `${(100 * Math.min(share, 1)).toFixed(1)}%`;
    return part;
  });
  return el("span", "bar", ...parts);
}

/** Each cell carries its heading, for a phone, which shows a row as a card. A heading that starts with # is of numbers. */
export function table(id: string, headings: string[], rows: Cell[][]) {
  const cell = (tag: "th" | "td", i: number, content: Cell) => {
    const element = el(tag, headings[i].startsWith("#") ? "number" : "", content);
    element.dataset.label = headings[i].replace("#", "");
    return element;
  };
  const head = el("tr", "", ...headings.map((heading, i) => cell("th", i, heading.replace("#", ""))));
  const body = el("tbody");
  for (const row of rows) body.append(el("tr", "", ...row.map((content, i) => cell("td", i, content))));
  byId(id).hidden = rows.length === 0;
  fill(byId(id), [el("thead", "", head), body]);
}

/** Gives each of a match's players a colour, which stays with it from seat to seat. */
export class Palette {
  private readonly numbers = new Map<string, number>();

  private number(name: string) {
    if (!this.numbers.has(name)) this.numbers.set(name, this.numbers.size);
    return this.numbers.get(name) ?? 0;
  }

  colour(name: string) {
    return seatColour(this.number(name));
  }

  person(name: string) {
    return Object.assign(person(this.number(name), name), { title: name });
  }
}

export const outside = (href: string, text: string) => Object.assign(link(href, `${text} ↗`), { target: "_blank" });

export function traceLink({ jaeger }: Cluster, trace?: string) {
  if (!trace) return MISSING;
  return jaeger ? outside(`${jaeger}/trace/${trace}`, trace.slice(0, 7)) : el("code", "", trace);
}

export const SHARES = "uplink · cluster · downlink";

/** Where an action's time went, on the scale of the longest beside it. */
export function shares(a: Action, longest: number) {
  const parts = [a.uplink_ms, a.took_ms - a.uplink_ms - a.downlink_ms, a.downlink_ms];
  const title = parts.map(millis).join(" · ");
  return Object.assign(bar(...parts.map((ms) => ms / (longest || 1))), { className: "bar shares", title });
}

export const bytesOf = (base64 = "") => Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));

/** A game's bytes, as text if they are that, and otherwise in hexadecimal. */
export function readable(base64?: string) {
  const bytes = bytesOf(base64);
  const text = new TextDecoder().decode(bytes);
  return /[\p{Cc}\uFFFD]/u.test(text) ? [...bytes].map((b) => b.toString(16).padStart(2, "0")).join(" ") : text;
}
