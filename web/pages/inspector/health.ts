/** What is known of the whole cluster, on every view, and the alarms that follow from it. */
import { byId, el, fill, link, setText } from "../shared/dom.js";
import { type Cell, count } from "./parts.js";
import type { Cluster, Consumer, Store, Stream } from "./replies.js";

export const known: { cluster: Cluster; store?: Store } = { cluster: { self: "", nodes: [], tracing: false } };

/** A consumer is behind with this many events, or with any that it has left for this long. */
const [BACKLOG, NEGLECT] = [1000, 10_000];

export const isBehind = (c: Consumer) =>
  c.pending + c.unacknowledged >= BACKLOG || (c.pending > 0 && c.idle_ms > NEGLECT);

/** How many of a stream's copies are up, its leader's included. */
export const copiesUp = (s: Stream) => 1 + s.replicas.filter((r) => r.up).length;

export const hasQuorum = (s: Stream) => !s.error && 2 * copiesUp(s) > 1 + s.replicas.length;

/** Whether a stream that has a quorum would lose it without a node, and without those that are draining already. */
export function quorumNeeds(node: string) {
  const leaving = [node, ...known.cluster.nodes.filter((n) => n.status === "draining").map((n) => n.name)];
  return (known.store?.streams ?? []).filter(hasQuorum).some((s) => {
    const up = [s.leader ?? "", ...s.replicas.filter((r) => r.up).map((r) => r.node)];
    return up.includes(node) && 2 * up.filter((name) => !leaving.includes(name)).length <= 1 + s.replicas.length;
  });
}

/** Whether some matches may be on nodes that cannot count them. */
export const isPartial = () => known.cluster.no_quorum || known.cluster.nodes.some((n) => n.uncounted);

interface Alarm {
  tone: "bad" | "warn";
  title: string;
  more: Cell[];
}

export function some(names: string[]) {
  return names.length > 5 ? `${names.slice(0, 5).join(", ")} and ${names.length - 5} more` : names.join(", ");
}

function alarms({ cluster, store }: typeof known) {
  const all: Alarm[] = [];
  const raise = (
    tone: Alarm["tone"],
    title: string,
    view: string,
    names: string[],
    text: (names: string) => string,
  ) => {
    if (names.length) all.push({ tone, title, more: [`${text(some(names))} `, link(`#/${view}`, `See ${view}`)] });
  };
  const streams = (wrong: (s: Stream) => boolean) => (store?.streams ?? []).filter(wrong).map((s) => s.stream);
  const { lost = [], no_quorum } = cluster;
  if (no_quorum) {
    const text = `${cluster.self} cannot reach a majority of it. Matches pause, and none can start or be taken over.`;
    all.push({ tone: "bad", title: "The store has no quorum", more: [text] });
  }
  raise(no_quorum ? "bad" : "warn", `${count(lost.length, "node")} lost`, "history", lost, (n) => `${n} fell silent.`);
  if (!no_quorum) {
    const leaderless = streams((s) => !hasQuorum(s));
    raise("bad", "The store cannot write", "store", leaderless, (n) => `No leader has a majority for ${n}.`);
    const down = new Set(store?.streams.flatMap((s) => s.replicas.filter((r) => !r.up).map((r) => r.node)));
    raise("warn", "The store lacks a replica", "store", [...down], (n) => `It has less to spare without ${n}.`);
  }
  const fullStreams = streams((s) => s.full);
  raise("bad", "The store is full", "store", fullStreams, (n) => `New matches are refused, for lack of room in ${n}.`);
  const ready = cluster.nodes.filter((n) => n.status === "ready");
  const full = ready.filter((n) => n.full).map((n) => n.name);
  if (full.length === ready.length) raise("bad", "Every node is full", "nodes", full, () => "New matches are refused.");
  else raise("warn", `${count(full.length, "node")} full`, "nodes", full, (n) => `No new match goes to ${n}.`);
  const behind = (store?.consumers ?? []).filter(isBehind).map((c) => c.name);
  raise(
    "warn",
    `${count(behind.length, "consumer")} behind`,
    "store",
    behind,
    (n) => `Key events are piling up for: ${n}.`,
  );
  return all.sort((a, b) => a.tone.localeCompare(b.tone));
}

function show(all: Alarm[], calm: string, tone = "good") {
  byId("state").className = `pill ${all[0]?.tone ?? tone}`;
  setText("state", all[0]?.title ?? calm);
  fill(
    byId("alarms"),
    all.map((a) => el("p", `alarm ${a.tone}`, el("b", "", a.title), " ", el("span", "", ...a.more))),
  );
}

export function showHealth() {
  byId("main").classList.remove("stale");
  show(alarms(known), `live, from ${known.cluster.self}`);
}

export const showLocked = () => show([], "locked", "dim");

/** Greys out the figures, and offers the same page on other nodes. */
export function showSilence(why: string) {
  const { self, nodes } = known.cluster;
  const others = nodes.filter((n) => n.name !== self && n.http).slice(0, 3);
  const links = others.flatMap((n) => [" ", link(`${location.protocol}//${n.http}/inspect/${location.hash}`, n.name)]);
  const more = [why, self && " The figures below are old.", links.length ? " Try" : "", ...links];
  byId("main").classList.add("stale");
  show([{ tone: "bad", title: `${self || "This node"} does not answer`, more }], "");
}
