/** The view of one match. It polls the match, and passes what it learns to its parts. */
import { byId, el, fill, millis, setText } from "../shared/dom.js";
import { end } from "./confirm.js";
import { KeyEvents } from "./events.js";
import { FAILURES, showEntries, whyEnded } from "./history.js";
import { labelsOf, statusTone, troubleTone } from "./matches.js";
import { Moment } from "./moment.js";
import { isolated, MISSING, moment, nodeLink, Palette, table, tickLength, toned, whole } from "./parts.js";
import { Players } from "./players.js";
import type { History, Inspection, Match, Zone } from "./replies.js";
import type { Visit } from "./requests.js";
import { Timeline } from "./timeline.js";
import { Watch } from "./watch.js";

function showHead({ match: m, ended }: Inspection) {
  const over = m.status === "ended";
  setText("id", m.id);
  const tags = [`${m.game} ${m.version}`, m.mode, `replicates ${m.replication}`, ...labelsOf(m)];
  fill(byId("tags"), [toned(`pill ${statusTone(m)}`, m.status), ...tags.map((tag) => toned("pill", isolated(tag)))]);
  setText("owner", m.node || ended?.node || MISSING);
  setText("epoch", over ? "at its end" : `epoch ${m.epoch}`);
  for (const mark of ["shown", "sealed", "final"] as const) setText(mark, m.unmeasured ? MISSING : m[mark]);
  const behind = (tick: number) => `${((m.shown - tick) * tickLength(m.tick)).toFixed(0)} ms behind`;
  setText("tick", `ticks of ${millis(tickLength(m.tick))}`);
  setText("sealed-lag", m.unmeasured || over ? "" : behind(m.sealed));
  setText("final-lag", m.unmeasured || over ? "" : behind(m.final));
  byId("end").hidden = over;
}

function showTrouble({ match: m, ended, gaps = [] }: Inspection) {
  const lines = [];
  if (m.status === "ended") {
    const [when, where] = [ended?.at ? [" at ", moment(ended.at)] : [], ended?.node || m.node];
    const tone = FAILURES.includes(m.reason ?? "") ? "bad" : "";
    const why = whyEnded(m);
    lines.push(toned(tone, "It ended", ...when, ...(where ? [" on ", nodeLink(where)] : []), ...why));
  } else if (m.trouble) {
    lines.push(toned(troubleTone(m.trouble.score), el("b", "", `${m.trouble.cause} `), isolated(m.trouble.detail)));
  } else if (m.detail) {
    lines.push(toned("warn", isolated(m.detail)));
  }
  if (gaps.length) lines.push(toned("warn", `Some players' figures may be missing. ${gaps.join("; ")}`));
  fill(byId("trouble"), lines);
}

function zoneRow(z: Zone) {
  if (z.status === "moving") return [z.name, MISSING, toned("bad", "does not answer"), ...Array(5).fill(MISSING)];
  const [node, epoch] = z.node ? [nodeLink(z.node), `${z.epoch}`] : [MISSING, MISSING];
  const figures = [z.players, z.shown, z.final].map(whole);
  return [z.name, node, toned(statusTone(z), z.status), `${z.mode}, ${z.tick}`, epoch, ...figures];
}

/** What is kept of one match. A later one with the same id starts afresh. */
class Page {
  private readonly palette = new Palette();
  readonly timeline = new Timeline(this.palette);
  readonly players: Players;
  private readonly watch: Watch;

  constructor(
    visit: Visit,
    private match: Match,
  ) {
    for (const p of match.players) this.palette.colour(p.player);
    this.players = new Players(visit, this.palette);
    this.watch = new Watch(visit, match, this.palette);
    const explanation = new Moment(visit, match, this.watch, this.palette);
    new KeyEvents(visit, match, this.palette, (event) => explanation.show(event));
    visit.on("end", "click", () => end(this.match));
  }

  show(reply: Inspection, asked: string) {
    const { zones = [], status, unmeasured } = reply.match;
    this.match = reply.match;
    showHead(reply);
    showTrouble(reply);
    byId("stage").classList.toggle("map", zones.length > 0);
    byId("zone-list").hidden = zones.length === 0;
    byId("lanes").hidden = status === "ended" || !!unmeasured;
    table("zones", ["zone", "node", "status", "scheme", "#epoch", "#players", "#shown", "#final"], zones.map(zoneRow));
    this.players.show(reply, asked);
    this.timeline.add(reply);
    this.watch.update(reply);
  }
}

export function openMatch(visit: Visit, id: string) {
  let page: Page | undefined;
  let nonce = "";
  byId("match").hidden = byId("past").hidden = true;
  void visit.every(250, async () => {
    byId("match").classList.toggle("stale", byId("failure").textContent !== "");
    const player = page?.players.chosen ?? "";
    const query = { within: page?.timeline.wanted, player };
    const reply = await visit.get<Inspection>(`matches/${encodeURIComponent(id)}`, query);
    if (page && reply.match.nonce !== nonce) {
      // a rematch, or another match with the id
      history.replaceState(null, "", `#${id}`);
      return dispatchEvent(new HashChangeEvent("hashchange"));
    }
    byId("match").hidden = false;
    nonce = reply.match.nonce;
    page ??= new Page(visit, reply.match);
    page.show(reply, player);
    return reply.match.status === "ended" ? 2000 : undefined;
  });
  void visit.every(2000, async () => {
    const { entries } = await visit.get<History>("history", { match: id });
    byId("past").hidden = entries.length === 0;
    showEntries("match-history", entries);
  });
}
