import { type Drawn, type Info, type MatchEvent, TickmeshError } from "../../src/index.js";
import { sleep } from "../shared/api.js";
import { byId, setText } from "../shared/dom.js";
import * as arena from "./arena.js";
import { Meter } from "./meter.js";
import { clearPanels, type Status, showEvent, showNodes, showPlayers, showZones } from "./panels.js";
import { Pilot } from "./pilot.js";
import * as plaza from "./plaza.js";
import { close, open, post, type Session } from "./session.js";
import { Stage } from "./stage.js";
import { Town } from "./town.js";

const ABOUT: Record<string, string> = {
  timewarp:
    "The zone never waits. An input goes into the tick in which you made it, and the zone rolls back to put it there.",
  bucket:
    "Inputs wait a playout delay, and run together. Nothing rolls back; a late input is deferred, and you are corrected.",
  trailing:
    "Copies of the game run behind the one that you see. When a late input makes them differ, an older one repairs it.",
  lockstep:
    "No tick runs without everybody's input, and nothing is predicted. The page sees as a spectator, so a cloak hides you from yourself.",
};

/** What the page holds. The console has it as `playground`. */
const page: { session?: Session; status?: Status; own?: Drawn; trouble: string } = { trouble: "Joining…" };
Object.assign(globalThis, { playground: page });

const canvas = byId<HTMLCanvasElement>("arena");
const gameBox = byId<HTMLSelectElement>("game");
const GAMES: Record<string, { stage: Stage | Town; commands: Record<string, Uint8Array>; kill: string }> = {
  arena: { stage: new Stage(canvas), commands: { KeyE: arena.BEAM }, kill: "Kill the match's node" },
  plaza: {
    stage: new Town(canvas),
    commands: { KeyE: plaza.GIVE, KeyQ: plaza.DUEL },
    kill: "Kill your zone's node",
  },
};
let game = GAMES.arena;
const shape = { rtt: 0, jitter: 0, loss: 0 };
const nameBox = byId<HTMLInputElement>("name");
const role = byId<HTMLSelectElement>("role");
const killButton = byId<HTMLButtonElement>("kill");
let meter = new Meter();
let failover: { node: string; zone: string; epoch: number; at: number } | undefined;

const name = (seat: number) => page.status?.match.players.find((p) => p.seat === seat)?.player ?? `seat ${seat}`;
const message = (error: unknown) => (error instanceof TickmeshError ? error.detail : (error as Error).message);

/** How long after an action the picture shows it, where nothing is predicted. */
const lag = ({ seat, eyes }: Session) => (seat === eyes ? 0 : seat.info().confirm + eyes.info().tick);

function act(action: (session: Session) => void) {
  try {
    if (page.session?.playing) action(page.session);
  } catch (error) {
    // The client has ended, or holds all the actions that it can. The banner tells of both.
    if (!(error instanceof TickmeshError)) throw error;
  }
}

const steer = () => act((s) => s.seat.input(pilot.controls(page.own, lag(s))));
const command = (key: string) => act((s) => game.commands[key] && s.seat.command(game.commands[key]));
const pilot = new Pilot(canvas, (x, y) => game.stage.toField(x, y), { change: steer, act: command });

function frame() {
  requestAnimationFrame(frame);
  const s = page.session;
  const { seat, zone } = s?.seat.info() ?? {};
  const view = s?.eyes.view() ?? [];
  page.own = view.find((e) => e.state.avatar && e.state.owner === seat);
  const ghost = s && s.seat === s.eyes ? s.eyes.entities().find((e) => e.avatar && e.owner === seat) : undefined;
  game.stage.draw({ view, own: page.own, ghost, name, match: page.status?.match, zone });
  steer();
}

function banner(info: Info) {
  if (failover)
    return `${failover.node} is dead. Another node is taking ${game === GAMES.plaza ? "your zone" : "the match"} over…`;
  if (info.reconnecting) return "Reconnecting…";
  if (info.phase !== "running") return `The match is ${info.phase}${info.detail && `: ${info.detail}`}`;
  return game === GAMES.arena && page.own?.state.fields[arena.Field.health] === 0
    ? "You were shot. Back in a moment."
    : "";
}

function refresh() {
  const { session, status } = page;
  killButton.disabled = !session || !status || failover !== undefined || status.nodes.some((n) => n.down);
  if (!session) return setText("banner", page.trouble);
  const info = session.seat.info();
  if (failover && (info.epoch > failover.epoch || info.zone !== failover.zone)) {
    const after = ((performance.now() - failover.at) / 1000).toFixed(1);
    setText("killed", `${failover.node} was killed. You played on at ${info.node}, ${after} s later.`);
    failover = undefined;
  }
  setText("banner", banner(info));
  meter.show(info, lag(session) || info.response);
  if (game === GAMES.plaza) showPlace(info);
  else if (status) showPlayers(status.match, session.eyes.entities(), info.seat);
}

function showPlace({ zone, node, mode, tick }: Info) {
  const carries = page.own ? ` You carry ${page.own.state.fields[plaza.Field.items]} of ${plaza.BAG}.` : "";
  setText("zone", zone);
  setText("where", `On ${node}: ${mode}, ${tick} ms ticks.${carries}`);
  setText("duel", zone === "duel" ? "Go back to town" : "Go to the duel");
  byId<HTMLButtonElement>("duel").disabled = !page.session?.playing;
  if (page.status) showZones(page.status.match, zone);
}

async function poll() {
  const session = page.session;
  const status = session && (await post<Status>("status", { id: session.seat.info().match }).catch(() => undefined));
  if (status && session === page.session) {
    page.status = status;
    showNodes(status, session.seat.info().zone);
  }
}

let chosen = () => {};

/** Keeps the page in the match that its controls ask for. */
async function stay() {
  for (;;) {
    const change = new Promise<undefined>((resolve) => {
      chosen = () => resolve(undefined);
    });
    const mode = (document.querySelector("#modes :checked") as HTMLInputElement).value;
    nameBox.value = nameBox.value.trim() || `Pilot ${100 + Math.floor(Math.random() * 900)}`;
    sessionStorage.setItem("name", nameBox.value);
    byId<HTMLAnchorElement>("second").href = `?game=${gameBox.value}&mode=${mode}`;
    game = GAMES[gameBox.value];
    for (const part of document.querySelectorAll<HTMLElement>("[data-game]")) {
      part.hidden = part.dataset.game !== gameBox.value;
    }
    setText("kill", game.kill);
    setText("about", ABOUT[mode]);
    clearPanels();
    const onEvent = (event: MatchEvent) => {
      if (game.stage instanceof Stage) game.stage.event(event);
      if (event.key) showEvent(event, name, game === GAMES.arena);
    };
    try {
      const choice = { game: gameBox.value, mode, player: nameBox.value, delay: role.value };
      const session = await open(choice, { shape, onEvent });
      [page.session, meter] = [session, new Meter()];
      void poll();
      const ended = await Promise.race([change, session.seat.done, session.eyes.done]);
      [page.session, page.status, page.trouble, failover] = [undefined, undefined, "Joining…", undefined];
      await close(session);
      if (ended) throw ended;
    } catch (error) {
      // Two tabs of one name would take the seat from each other for ever.
      const replaced = error instanceof TickmeshError && error.reason === "replaced";
      page.trouble = replaced
        ? "Another tab has taken this name. Pick a new one."
        : `Not in the match: ${message(error)}`;
      await (replaced ? change : Promise.race([change, sleep(2000)]));
    }
  }
}

killButton.addEventListener("click", async () => {
  const info = page.session?.seat.info();
  killButton.blur();
  if (!info) return;
  failover = { node: info.node, zone: info.zone, epoch: info.epoch, at: performance.now() };
  try {
    await post("kill", { id: info.match, zone: info.zone });
    if (page.status) {
      for (const node of page.status.nodes) node.down ||= node.name === failover?.node;
      showNodes(page.status, info.zone);
    }
  } catch (error) {
    failover = undefined;
    setText("killed", message(error));
  }
});

byId("duel").addEventListener("click", () => {
  byId("duel").blur();
  command("KeyQ");
});

// The address can set the page up, as in ?mode=bucket&rtt=200&name=Ada.
const query = new URLSearchParams(location.search);
for (const [key, unit, scale] of [
  ["rtt", " ms", 1],
  ["jitter", " ms", 1],
  ["loss", "%", 0.01],
] as const) {
  const slider = byId<HTMLInputElement>(key);
  const read = () => {
    shape[key] = slider.valueAsNumber * scale;
    setText(`${key}-value`, `${key === "jitter" ? "±" : ""}${slider.value}${unit}`);
  };
  slider.value = query.get(key) ?? slider.value;
  slider.addEventListener("input", read);
  read();
}
for (const radio of byId("modes").querySelectorAll("input")) radio.checked ||= radio.value === query.get("mode");
gameBox.value = query.get("game") === "plaza" ? "plaza" : "arena";
nameBox.value = query.get("name") ?? sessionStorage.getItem("name") ?? "";
for (const control of [gameBox, byId("modes"), nameBox, role]) control.addEventListener("change", () => chosen());
gameBox.addEventListener("change", () => gameBox.blur());
nameBox.addEventListener("keydown", (e) => e.key === "Enter" && nameBox.blur());

void stay();
requestAnimationFrame(frame);
setInterval(refresh, 100);
for (;;) await poll().then(() => sleep(500));
