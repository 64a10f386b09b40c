/** The cluster's history. */
import { byId, el, fill, setText } from "../shared/dom.js";
import {
  type Cell,
  chip,
  duration,
  isolated,
  matchLink,
  moment,
  nodeLink,
  toned,
  viewAddress,
  whole,
} from "./parts.js";
import type { Entry, History } from "./replies.js";
import type { Visit } from "./requests.js";

const KINDS: Record<string, string[]> = {
  Nodes: ["joined", "draining", "drained", "lost", "returned"],
  Moves: ["takeover", "handover"],
  Ends: ["ended"],
  Operators: ["operator"],
};

const TONES: Record<string, string> = { lost: "bad", takeover: "warn", draining: "warn", joined: "good" };

/** The reasons for an end that are failures. */
export const FAILURES = ["panic", "crash", "journal", "stuck"];

export const zoneLink = (e: Entry): Cell[] => [matchLink(e.match ?? ""), e.zone ? `, zone ${e.zone}` : ""];

export const whyEnded = ({ reason, detail }: { reason?: string; detail?: string }): Cell[] =>
  detail ? [": ", isolated(detail), ` (${reason})`] : [` (${reason})`];

function sentence(e: Entry): Cell[] {
  const [node, from, took] = [nodeLink(e.node), nodeLink(e.from ?? ""), e.ms === undefined ? "" : duration(e.ms)];
  const what = zoneLink(e);
  switch (e.kind) {
    case "joined":
      return [node, " came into service"];
    case "draining":
      return [node, " began to drain"];
    case "drained":
      return [node, ` drained in ${took}, and left`];
    case "lost":
      return [node, " fell silent, ", toned("unbroken", e.detail ?? "")];
    case "returned":
      return [node, " was heard again"];
    case "takeover":
      return [node, " took over ", ...what, " from ", from, took && `, after a gap of ${took}`];
    case "handover":
      if (e.from === e.node) return [...what, " resumed on ", node, took && `, after a gap of ${took}`];
      return [from, " handed ", ...what, " to ", node, took && `, with a gap of ${took}`];
    case "ended":
      return [...what, " ended on ", node, ...whyEnded(e)];
  }
  const why = e.reason ? [": ", isolated(e.reason)] : [];
  return ["An operator ", isolated(e.detail ?? ""), ...(e.match ? [" ", ...what] : []), ", through ", node, ...why];
}

export function showEntries(id: string, entries: Entry[]) {
  const items = entries.map((e) => {
    const tone = TONES[e.kind] ?? (e.kind === "ended" && FAILURES.includes(e.reason ?? "") ? "bad" : "dim");
    return el("li", e.kind, moment(e.at), el("i", `dot ${tone}`), el("span", "", ...sentence(e)));
  });
  fill(byId(id), items);
}

export function openHistory(visit: Visit) {
  const [show, node] = [visit.query.get("show") ?? "", visit.query.get("node") ?? ""];
  const chips = ["", ...Object.keys(KINDS)].map((name) =>
    chip(viewAddress("history", { show: name, node }), name === show, name || "All"),
  );
  if (node) chips.push(chip(viewAddress("history", { show }), true, `Only ${node} ✕`));
  fill(byId("kinds"), chips);
  showEntries("history", []);
  const kind = Object.entries(KINDS).find(([name]) => name === show)?.[1];
  void visit.every(1000, async () => {
    const { entries, total, error } = await visit.get<History>("history", { kind, node });
    showEntries("history", entries);
    const cut = total > entries.length ? `These are the newest of ${whole(total)}.` : "";
    setText("history-note", error ? `This may be incomplete: ${error}` : total ? cut : "Nothing has happened.");
  });
}
