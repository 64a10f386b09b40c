/** Shows a match live, from its frames, or at any final tick, from its journal. */
import { byId, el, fill, setText } from "../shared/dom.js";
import { type Palette, tickLength } from "./parts.js";
import { LEAD_IN, Reel } from "./reel.js";
import type { Inspection, Match, Names, Scene } from "./replies.js";
import type { Visit } from "./requests.js";
import { type Shot, Stage } from "./stage.js";

/** A zone sends a frame four times a second even while it stands still, and all its entities once a second. */
const SILENCE = 2000;

export const clock = (ms: number) => `${Math.floor(ms / 60_000)}:${((ms % 60_000) / 1000).toFixed(1).padStart(4, "0")}`;

export function tickOf(match: Match, zone?: string) {
  return tickLength(match.zones?.find((z) => z.name === zone)?.tick ?? match.tick);
}

export class Watch {
  private readonly stage: Stage;
  private readonly seekBar = byId<HTMLInputElement>("seek");
  /** The zone that is shown. Empty is every zone that has an area, which only the live picture can be. */
  private zone: string;
  /** Set unless the picture is live. */
  private reel?: Reel;
  private tick = 0;
  private playing = false;
  private playedAt = 0;
  private liveSince = performance.now();
  private trips = new Map<string, number>();
  private marked: string[] = [];
  /** Counts the seeks, so that an overtaken one shows nothing. */
  private seeks = 0;

  constructor(
    private readonly visit: Visit,
    private match: Match,
    palette: Palette,
  ) {
    this.stage = new Stage(visit, palette);
    this.zone = match.zones?.some((z) => z.area) ? "" : "main";
    visit.on("seek", "input", () => this.pauseAt(+this.seekBar.value));
    visit.on("back", "click", () => this.pauseAt(this.tick - 1));
    visit.on("forth", "click", () => this.pauseAt(this.tick + 1));
    visit.on("play", "click", () => this.togglePlay());
    visit.on("live", "click", () => this.goLive());
    visit.on("zone", "change", () => {
      this.setZone(byId<HTMLSelectElement>("zone").value);
      if (this.reel && this.zone) this.pauseAt(this.tick);
      else this.goLive();
    });
    this.seekBar.max = "0";
    this.draw([], "Waiting for a frame…");
    const { query } = visit;
    if (query.has("tick")) void this.seek(Number.parseInt(query.get("tick") ?? "", 10) || 0, query.get("zone") ?? "");
    void visit.every(50, async () => (this.reel ? this.advance() : this.showLive()));
  }

  update({ match, links }: Inspection) {
    this.match = match;
    this.trips = new Map(links.map((l) => [l.player, l.rtt_ms]));
    if (match.status === "ended" && !this.reel) this.pauseAt(Number.MAX_SAFE_INTEGER);
    this.showControls();
  }

  /** Stops at a tick of a zone, with rings around some players, and returns who had the seats then. */
  async seek(tick: number, zone = this.zone, mark = (_: Names): string[] => []) {
    this.setZone(zone || this.busiestZone());
    if (this.reel?.zone !== this.zone) this.reel = new Reel(this.visit, this.match, this.zone);
    const [reel, turn] = [this.reel, ++this.seeks];
    [this.tick, this.playing] = [Math.min(Math.max(tick, 0), 2 ** 32 - 1), false];
    this.showControls();
    try {
      const shot = await reel.seek(this.tick, () => turn === this.seeks);
      if (!shot || turn !== this.seeks) return undefined;
      this.marked = mark(shot.names);
      this.showShot(reel, shot);
      return shot.names;
    } catch (error) {
      if (turn === this.seeks && !this.visit.signal.aborted) this.draw([], (error as Error).message);
      return undefined;
    }
  }

  private pauseAt(tick: number) {
    const marked = this.marked;
    void this.seek(tick, this.zone, () => marked);
  }

  private busiestZone() {
    const zones = this.match.zones?.toSorted((a, b) => b.players - a.players || +!a.area - +!b.area);
    return zones?.[0].name ?? "main";
  }

  private setZone(zone: string) {
    if (zone !== this.zone) this.stage.reset();
    this.zone = zone;
  }

  private goLive() {
    [this.reel, this.playing, this.marked, this.liveSince] = [undefined, false, [], performance.now()];
    this.seeks++;
    this.showControls();
  }

  private async togglePlay() {
    if (!this.reel || this.playing) return this.pauseAt(this.tick);
    if (this.match.status === "ended" && this.tick >= this.reel.last) await this.seek(0);
    [this.playing, this.playedAt] = [true, performance.now()];
    this.showControls();
  }

  private async advance() {
    const [reel, turn] = [this.reel, this.seeks];
    const length = tickOf(this.match, this.zone) / +byId<HTMLSelectElement>("speed").value;
    const due = Math.floor((performance.now() - this.playedAt) / length);
    if (!reel || !this.playing || due < 1) return;
    const wanted = this.tick + Math.min(due, LEAD_IN); // after a stall it goes on from where it was
    this.playedAt += due * length;
    const shot = await reel.seek(wanted);
    if (!shot || turn !== this.seeks) return;
    if (shot.scene.tick < wanted || reel.error) this.playing = false;
    this.showShot(reel, shot);
    if (!this.playing && !reel.error && this.match.status !== "ended") this.goLive();
  }

  private showShot(reel: Reel, shot: Shot) {
    this.tick = shot.scene.tick;
    const before = Array.from({ length: LEAD_IN }, (_, i) => reel.at(this.tick - LEAD_IN + i)?.scene ?? []).flat();
    this.draw([shot], reel.error || (shot.scene.entities ? "" : "This game has no entity view to draw."), before);
  }

  private async showLive() {
    const turn = this.seeks;
    const all = await this.visit.get<Scene[]>(`matches/${this.match.id}/live`, { zone: this.zone });
    if (turn !== this.seeks) return;
    const scenes = all.filter((s) => this.zone || this.match.zones?.some((z) => z.name === s.zone && z.area));
    const shots = scenes.map((scene) => {
      const seated = this.match.players.filter((p) => (p.zone ?? "main") === scene.zone);
      return { scene, names: Object.fromEntries(seated.map((p) => [p.seat, p.player])) };
    });
    const patient = performance.now() - this.liveSince < SILENCE;
    const silent = scenes.every((s) => (s.age_ms ?? 0) > SILENCE);
    const blank = scenes.every((s) => !s.entities);
    this.tick = scenes.find((s) => s.zone === (this.zone || this.busiestZone()))?.tick ?? this.tick;
    const trouble = silent ? "No frame is coming from the match." : "This game has no entity view to draw.";
    this.draw(shots, !silent && !blank ? "" : patient ? "Waiting for a frame…" : trouble);
    return silent || blank ? 250 : undefined;
  }

  private draw(shots: Shot[], curtain: string, before: Scene[] = []) {
    const zones = this.match.zones?.filter((z) => (this.zone ? z.name === this.zone : z.area)) ?? [];
    // Today's nodes and round trips would be untrue of an earlier tick.
    const [areas, trips] = this.reel ? [zones.map((z) => ({ ...z, node: "" })), new Map()] : [zones, this.trips];
    this.stage.draw({ shots, before, zones: areas, trips, marked: this.marked });
    setText("curtain", curtain);
    const omitted = shots.reduce((n, { scene }) => n + (scene.omitted ?? 0), 0);
    const { globals, text } = shots.length === 1 ? shots[0].scene : ({} as Scene);
    const notes = [omitted && `${omitted} more are not drawn`, globals && `globals [${globals.join(", ")}]`, text];
    setText("globals", notes.filter(Boolean).join(" · "));
    this.showControls();
  }

  private showControls() {
    const { zones, status, unmeasured } = this.match;
    const final = unmeasured ? +this.seekBar.max : this.match.final;
    const [live, over] = [!this.reel, status === "ended"];
    const last = zones?.find((z) => z.name === (this.zone || this.busiestZone()))?.final ?? final;
    this.seekBar.min = `${this.reel?.first ?? 0}`;
    this.seekBar.max = `${Math.max(last, this.reel?.last ?? 0)}`;
    this.seekBar.value = live ? this.seekBar.max : `${this.tick}`;
    const tick = Math.min(this.tick, live ? this.tick : +this.seekBar.max);
    setText("position", this.zone ? `${clock(tick * tickOf(this.match, this.zone))} · tick ${tick}` : "");
    setText("play", live || this.playing ? "Pause" : "Play");
    byId("live").ariaPressed = `${live}`;
    byId("live").hidden = over;
    byId("speed").hidden = live;
    const select = byId<HTMLSelectElement>("zone");
    const names = [...(!over && zones?.some((z) => z.area) ? [""] : []), ...(zones ?? []).map((z) => z.name)];
    select.hidden = !zones;
    fill(
      select,
      names.map((value) => Object.assign(el("option", "", value || "Whole map"), { value })),
    );
    if (select.value !== this.zone) select.value = this.zone;
  }
}
