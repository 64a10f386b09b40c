/** The store's streams, and the consumers of key events. */
import { el, setText } from "../shared/dom.js";
import { copiesUp, hasQuorum, isBehind, known } from "./health.js";
import { bar, duration, isolated, MISSING, size, table, toned, whole } from "./parts.js";
import type { Consumer, Stream } from "./replies.js";
import type { Visit } from "./requests.js";

/** Operations by which a replica may trail its leader in the ordinary course of things. */
const USUAL_LAG = 64;

function streamRow(s: Stream) {
  if (s.error) return [s.stream, toned("bad", s.error), MISSING, MISSING, MISSING, ""];
  const copies = 1 + s.replicas.length;
  const tone = !hasQuorum(s) ? "bad" : copiesUp(s) < copies ? "warn" : "good";
  const replicas = s.replicas.map(({ node, up, lag }) => {
    if (!up) return toned("bad", `${node} down`);
    return lag > USUAL_LAG ? toned("warn", `${node} ${whole(lag)} behind`) : toned("", node);
  });
  return [
    s.stream,
    toned(tone, `${copiesUp(s)} of ${copies} up${hasQuorum(s) ? "" : ", no quorum"}`),
    s.leader ?? "the only server",
    el("span", "words", ...replicas),
    toned(s.full ? "bad" : "", `${size(s.bytes)} of ${size(s.limit)}`),
    bar(s.bytes / s.limit),
  ];
}

function consumerRow(c: Consumer) {
  const state = c.paused ? "paused" : isBehind(c) ? "behind" : "keeping up";
  const tone = state === "keeping up" ? "good" : "warn";
  return [isolated(c.name), toned(tone, state), whole(c.pending), whole(c.unacknowledged), duration(c.idle_ms)];
}

export function openStore(visit: Visit) {
  void visit.every(250, async () => {
    const { streams = [], consumers = [], consumers_error: error } = known.store ?? {};
    setText("no-streams", known.store ? "" : "Waiting for the store…");
    table("streams", ["stream", "quorum", "leader", "followers", "#space", ""], streams.map(streamRow));
    const headings = ["consumer", "state", "#undelivered", "#unacknowledged", "#since it acknowledged"];
    table("consumers", headings, consumers.map(consumerRow));
    const none = consumers.length || !known.store ? "" : "No backend has a consumer.";
    setText("no-consumers", error ? `They cannot all be listed: ${error}` : none);
  });
}
