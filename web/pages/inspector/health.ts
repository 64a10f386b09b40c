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

interface Alarm {
  tone: "bad" | "warn";
  title: string;
  more: Cell[];
}

function some(names: string[]) {
  return names.length > 5 ? `${names.slice(0, 5).join(", ")} and ${names.length - 5} more` : names.join(", ");
}

function alarms({ cluster, store }: typeof known) {
  const all: Alarm[] = [];
  const raise = (tone: Alarm["tone"], names: string[], title: string, text: string, view: string) => {
    if (names.length) all.push({ tone, title, more: [`${some(names)}. ${text} `, link(`#/${view}`, `See ${view}`)] });
  };
  const streams = (wrong: (s: Stream) => boolean) => (store?.streams ?? []).filter(wrong).map((s) => s.stream);
  const lost = cluster.lost ?? [];
  if (cluster.no_quorum) {
    const text = `${cluster.self} cannot reach a majority of it. Matches pause, and none can start or be taken over.`;
    all.push({ tone: "bad", title: "The store has no quorum", more: [text] });
  } else {
    const leaderless = streams((s) => !hasQuorum(s));
    const short = streams((s) => hasQuorum(s) && s.replicas.some((r) => !r.up));
    raise("bad", leaderless, "The store cannot write", "These have no leader with a majority.", "store");
    raise("warn", short, "The store lacks a replica", "These work, with less to spare.", "store");
  }
  const fullStreams = streams((s) => s.full);
  raise("bad", fullStreams, "The store is full", "New matches are refused.", "store");
  raise(cluster.no_quorum ? "bad" : "warn", lost, `${count(lost.length, "node")} lost`, "No goodbye came.", "history");
  const ready = cluster.nodes.filter((n) => n.status === "ready");
  const full = ready.filter((n) => n.full).map((n) => n.name);
  const none = full.length === ready.length;
  const title = none ? "Every node is full" : `${count(full.length, "node")} full`;
  raise(none ? "bad" : "warn", full, title, none ? "New matches are refused." : "New matches go elsewhere.", "nodes");
  const behind = (store?.consumers ?? []).filter(isBehind).map((c) => c.name);
  raise("warn", behind, `${count(behind.length, "consumer")} behind`, "Unread key events fill the store.", "store");
  return all.sort((a, b) => a.tone.localeCompare(b.tone));
}

function show(all: Alarm[], calm: string, tone = "good") {
  byId("state").className = `pill ${all[0]?.tone ?? tone}`;
  setText("state", all[0]?.title ?? calm);
  fill(
    byId("alarms"),
    all.map((a) => el("p", a.tone, el("b", "", a.title), " ", el("span", "", ...a.more))),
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
