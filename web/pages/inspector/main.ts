import { call, Refused, sleep } from "../shared/api.js";
import { byId, el, fill, link, setText } from "../shared/dom.js";
import { bar, showMatch } from "./match.js";
import type { Inspection, Overview } from "./replies.js";
import { Timeline } from "./timeline.js";

let cluster: Overview | undefined;
let timeline = new Timeline();
/** Which matches are listed. */
const filter = { node: "", after: "" };

const chosen = () => location.hash.slice(1);
const count = (n: number, one: string, many = `${one}s`) => `${n} ${n === 1 ? one : many}`;

function get<T>(route: string) {
  const token = sessionStorage.getItem("token");
  return call<T>(`api/${route}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(5000),
  });
}

function showState(tone: string, text: string) {
  byId("state").className = `pill ${tone}`;
  setText("state", text);
}

function showCluster({ self, nodes, matches, next }: Overview) {
  showState("good", `live, from ${self}`);
  const peers = nodes.reduce((sum, n) => sum + n.peers, 0);
  const nodeItems = nodes.map((n) => {
    const item = el(
      "button",
      n.name === filter.node ? "item chosen" : "item",
      el("b", "", n.name),
      el("span", n.status === "ready" && !n.full ? "good" : "warn", n.full ? `${n.status}, full` : n.status),
      el("span", "dim", count(n.matches, "match", "matches")),
      el("span", "dim", count(n.peers, "connection")),
      bar(n.peers / (peers || 1)),
    );
    return Object.assign(item, {
      value: n.name,
      title: "Its share of the connections. Click to list only its matches.",
    });
  });
  fill(byId("nodes"), nodeItems);
  const matchItems = matches.map((m) => {
    const item = link(
      `#${m.id}`,
      el("b", "", m.id),
      el("span", "", m.node),
      el("span", "dim", `${m.game} · ${m.status}`),
      el("span", "dim", count(m.players.length, "player")),
    );
    return Object.assign(item, { className: m.id === chosen() ? "item chosen" : "item" });
  });
  fill(byId("matches"), matchItems.length ? matchItems : [el("p", "note", "No match is running here.")]);
  byId("first").hidden = !filter.after;
  byId("next").hidden = !next;
}

async function refreshCluster() {
  try {
    cluster = await get<Overview>(`cluster?${new URLSearchParams(filter)}`);
    showCluster(cluster);
    byId("login").hidden = true;
    byId("main").hidden = false;
  } catch (error) {
    const locked = error instanceof Refused && error.status === 401;
    cluster = undefined;
    showState("bad", locked ? "locked" : error instanceof Refused ? error.message : "this node does not answer");
    byId("login").hidden = !locked;
    byId("wrong").hidden = !sessionStorage.getItem("token");
    byId("main").hidden ||= locked;
  }
}

async function refreshMatch() {
  const [id, asker] = [chosen(), timeline];
  if (!id || !cluster) return;
  const reply = await get<Inspection>(`matches/${encodeURIComponent(id)}?${asker.query}`).catch(
    (error: Error) => error,
  );
  if (asker !== timeline || !cluster) return;
  if (reply instanceof Error) {
    setText(byId("match").hidden ? "empty" : "trouble", reply.message);
    return;
  }
  byId("empty").hidden = true;
  byId("match").hidden = false;
  setText("trouble", [reply.match.detail ?? [], reply.gaps ?? []].flat().join("; "));
  showMatch(reply, cluster);
  timeline.add(reply);
}

function list(change: Partial<typeof filter>) {
  Object.assign(filter, change);
  void refreshCluster();
}

addEventListener("hashchange", () => {
  timeline = new Timeline();
  byId("match").hidden = true;
  byId("empty").hidden = false;
  setText("empty", chosen() ? "Asking the match…" : "Pick a match.");
  list({});
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId<HTMLInputElement>("token").value.trim());
  list({});
});
byId("find").addEventListener("change", () => {
  location.hash = byId<HTMLInputElement>("find").value.trim();
});
byId("nodes").addEventListener("click", (event) => {
  const node = (event.target as Element).closest("button")?.value;
  if (node) list({ node: node === filter.node ? "" : node, after: "" });
});
byId("first").addEventListener("click", () => list({ after: "" }));
byId("next").addEventListener("click", () => list({ after: cluster?.next ?? "" }));

/** A tab that nobody sees asks nothing, so the cluster stops recording for it. */
async function every(ms: number, refresh: () => Promise<void>) {
  for (; ; await sleep(ms)) if (!document.hidden) await refresh();
}

void every(1000, refreshCluster);
void every(200, refreshMatch);
