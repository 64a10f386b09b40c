/** The nodes, as a table and as the short list beside the matches. */
import { byId, el, fill, link, setText } from "../shared/dom.js";
import { drain } from "./confirm.js";
import { known } from "./health.js";
import { bar, button, count, MISSING, nodeLink, pressed, table, toned, whole } from "./parts.js";
import type { Node } from "./replies.js";
import type { Visit } from "./requests.js";

const SHORT_LIST = 6;

const isWell = (n: Node) => n.status === "ready" && !n.full && !n.uncounted;
const cpu = (n: Node) => (n.cores ? `${n.cpu}%` : MISSING);

function status(n: Node) {
  const full = n.full ? `, full${n.limit ? `: ${n.limit}` : ""}` : "";
  return toned(isWell(n) ? "good" : "warn", `${n.status}${full}${n.uncounted ? ", silent" : ""}`);
}

function row(n: Node) {
  const counted = (figure: number) => (n.uncounted ? MISSING : whole(figure));
  const leads = known.store?.streams.filter((s) => s.leader === n.name).length;
  const roles = [leads ? `leads ${count(leads, "stream")}` : [], n.queue ? "queue" : []].flat();
  return [
    nodeLink(n.name),
    status(n),
    n.region ?? MISSING,
    n.failure_domain ?? MISSING,
    n.cores ? `${cpu(n)} of ${count(n.cores, "core")}` : MISSING,
    counted(n.matches),
    counted(n.zones),
    n.udp ? whole(n.peers) : MISSING,
    roles.join(", "),
    n.status === "ready" ? button("danger", n.name, "Drain") : "",
  ];
}

export function openNodes(visit: Visit) {
  visit.on("nodes", "click", (event) => {
    const name = pressed(event);
    if (name) drain(name);
  });
  const headings = ["node", "status", "region", "domain", "#CPU", "#matches", "#zones", "#connections", "roles", "#"];
  void visit.every(250, async () => {
    const { nodes, lost = [] } = known.cluster;
    const gone = lost.map((name) => [nodeLink(name), toned("bad", "lost"), ...Array(6).fill(MISSING), "", ""]);
    table("nodes", headings, [...gone, ...nodes.map(row)]);
  });
}

/** Shows the nodes that need a look, and then the busiest. Each is a link to its matches, or back to all. */
export function showBusiest(chosen: string, address: (node: string) => string) {
  const { nodes, lost = [] } = known.cluster;
  const item = (name: string, ...children: HTMLElement[]) =>
    Object.assign(link(address(name === chosen ? "" : name), el("b", "", name), ...children), {
      className: name === chosen ? "item chosen" : "item",
    });
  const busiest = nodes.toSorted((a, b) => +isWell(a) - +isWell(b) || b.cpu - a.cpu).slice(0, SHORT_LIST);
  const items = nodes
    .filter((n) => busiest.includes(n))
    .map((n) => {
      const load = n.uncounted ? MISSING : `${count(n.matches, "match", "matches")} · ${count(n.peers, "connection")}`;
      return item(n.name, status(n), toned("dim", load), toned("dim", `CPU ${cpu(n)}`), bar(n.cores ? n.cpu / 100 : 0));
    });
  fill(byId("busiest"), [...lost.slice(0, SHORT_LIST).map((name) => item(name, toned("bad", "lost"))), ...items]);
  setText("all-nodes", `All ${whole(nodes.length + lost.length)}`);
}
