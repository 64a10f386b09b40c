import { type Drawn, type Info, type MatchEvent, TickmeshError } from "../../src/index.js";
import { sleep } from "../shared/api.js";
import { byId, seatColour, setText } from "../shared/dom.js";
import * as arena from "./arena.js";
import { Controls } from "./controls.js";
import { askStatus, poll, STOPPED, type Status } from "./demo.js";
import { Killer } from "./kill.js";
import { Meter } from "./meter.js";
import { clearPanels, showEvent, showNodes, showPlayers, showZones } from "./panels.js";
import { Pilot } from "./pilot.js";
import * as plaza from "./plaza.js";
import { type Choice, close, open, type Session } from "./session.js";
import { Stage } from "./stage.js";
import { Town } from "./town.js";

const JOINING = "Joining…";

/** What the page holds. The console has it as `playground`. */
const page: {
  session?: Session;
  own?: Drawn;
  status: Status;
  /** The demo has not answered the latest request. */
  silent: boolean;
  /** Why there is no session. */
  trouble: string;
  /** The link in force. The client reads it for each message. */
  shape: { rtt: number; jitter: number; loss: number };
} = {
  status: await poll(async () => (await askStatus()) ?? void setText("banner", STOPPED)),
  silent: false,
  trouble: JOINING,
  shape: { rtt: 0, jitter: 0, loss: 0 },
};
Object.assign(globalThis, { playground: page });

const canvas = byId<HTMLCanvasElement>("arena");
const GAMES: Record<string, { stage: Stage | Town; commands: Record<string, Uint8Array> }> = {
  arena: { stage: new Stage(canvas), commands: { KeyE: arena.BEAM } },
  plaza: { stage: new Town(canvas), commands: { KeyE: plaza.GIVE, KeyQ: plaza.DUEL } },
};
let game = GAMES.arena;
let meter = new Meter();
/** Is told of each change of the settings. */
let chosen = () => {};

const controls = new Controls(page.status.games, () => {
  shapeLink();
  chosen();
});
const killer = new Killer(() => page.session?.seat.info(), markDown);
const pilot = new Pilot(canvas, {
  playing: () => !controls.settings.watch,
  toField: (x, y) => game.stage.toField(x, y),
  change: steer,
  act: command,
});

const name = (seat: number) => page.status.match?.players.find((p) => p.seat === seat)?.player;

/** How long after an action the picture shows it, where nothing is predicted. */
const lag = ({ seat, eyes }: Session) => (seat === eyes ? 0 : seat.info().confirm + eyes.info().tick);

function shapeLink() {
  const { rtt, jitter, loss } = controls.settings;
  Object.assign(page.shape, { rtt, jitter, loss: loss / 100 });
}

function act(action: (session: Session) => void) {
  try {
    if (page.session?.playing) action(page.session);
  } catch (error) {
    // The client has ended, or holds all the actions that it can. The banner tells of both.
    if (!(error instanceof TickmeshError)) throw error;
  }
}

function steer() {
  act((s) => s.seat.input(pilot.controls(page.own, lag(s))));
}

function command(key: string) {
  act((s) => game.commands[key] && s.seat.command(game.commands[key]));
}

function frame() {
  requestAnimationFrame(frame);
  const s = page.session;
  const { seat, zone } = s?.seat.info() ?? {};
  const view = s?.eyes.view() ?? [];
  // A spectator has nobody's seat, and so have the avatars that it sees in other zones.
  page.own = s?.playing ? view.find((e) => e.state.avatar && e.state.owner === seat) : undefined;
  const ghost = s && s.seat === s.eyes ? s.eyes.entities().find((e) => e.avatar && e.owner === seat) : undefined;
  game.stage.draw({ view, own: page.own, ghost, name, match: page.status.match, zone, nodes: page.status.nodes });
  steer();
}

function banner(info: Info | undefined) {
  if (page.silent) return STOPPED;
  if (!info) return page.trouble;
  if (killer.pending) {
    return `${killer.pending.node} is dead. Another node is taking the ${game === GAMES.plaza ? "zone" : "match"} over…`;
  }
  if (info.reconnecting) return "Reconnecting…";
  if (info.phase !== "running") {
    return `The match ${info.phase === "ended" ? "has" : "is"} ${info.phase}${info.detail && `: ${info.detail}`}`;
  }
  const shot = game === GAMES.arena && page.own?.state.fields[arena.Field.health] === 0;
  return shot ? "You were shot. Back in a moment." : "";
}

function refresh() {
  const { session, status, silent } = page;
  const info = session?.seat.info();
  const live = info && !silent && !info.reconnecting ? info : undefined;
  killer.show(live, !status.nodes.some((n) => n.down), controls.settings.watch);
  setText("banner", banner(info));
  meter.show(live, (session && lag(session)) || (info?.response ?? 0), session?.seat === session?.eyes);
  byId("own").style.fill = page.own && game === GAMES.arena ? seatColour(page.own.state.owner) : "";
  showNodes(status, info?.zone, silent);
  if (game === GAMES.plaza) showPlace(silent ? undefined : info);
  else showPlayers(status.match?.players ?? [], session?.eyes.entities() ?? [], info?.seat);
}

function showPlace(info: Info | undefined) {
  const carries = page.own ? ` You carry ${page.own.state.fields[plaza.Field.items]} of ${plaza.BAG}.` : "";
  setText("zone", info?.zone ?? "–");
  setText("where", info ? `On ${info.node}: ${info.mode}, ${info.tick} ms ticks.${carries}` : "");
  setText("duel", info?.zone === "duel" ? "Go back to town" : "Go to the duel");
  byId<HTMLButtonElement>("duel").disabled = !info;
  showZones(info && page.status.match?.zones, info?.zone);
}

let asked = 0;

/** Only the answer to the latest request counts, since an earlier one may be from before a kill. */
async function updateStatus(): Promise<undefined> {
  const [session, turn] = [page.session, ++asked];
  const status = await askStatus(session?.seat.info().match);
  if (turn !== asked || session !== page.session) return;
  page.silent = !status;
  // A match that is between nodes keeps its names and its map.
  if (status) page.status = { match: page.status.match, ...status };
}

function markDown(name: string) {
  asked++;
  for (const node of page.status.nodes) node.down ||= node.name === name;
}

/** The settings that take another seat when they change. */
function choice(): Choice {
  const { game, mode, watch } = controls.settings;
  return { game, mode: game === "arena" ? mode : undefined, player: watch ? undefined : controls.player, delay: watch };
}

function onEvent(event: MatchEvent) {
  if (game.stage instanceof Stage) game.stage.event(event);
  if (event.key) showEvent(event, name, game === GAMES.arena);
}

/** Keeps the page in the match that its settings ask for. */
async function stay() {
  for (;;) {
    const wanted = choice();
    const change = new Promise<undefined>((resolve) => {
      chosen = () => JSON.stringify(choice()) !== JSON.stringify(wanted) && resolve(undefined);
    });
    game = GAMES[wanted.game];
    clearPanels();
    try {
      const session = await open(wanted, { shape: page.shape, onEvent });
      page.session = session;
      void updateStatus();
      const ended = await Promise.race([change, session.seat.done, session.eyes.done]);
      [page.session, page.status.match, page.trouble, meter] = [undefined, undefined, JOINING, new Meter()];
      killer.reset();
      await close(session);
      if (ended) throw ended;
    } catch (error) {
      const { reason, detail = (error as Error).message } = error as Partial<TickmeshError>;
      // Two tabs of one name would take the seat from each other for ever.
      const replaced = reason === "replaced";
      page.trouble = replaced ? "Another tab has taken this name. Pick a new one." : `Not in the match: ${detail}`;
      void change.then(() => Object.assign(page, { trouble: JOINING }));
      await (replaced ? change : Promise.race([change, sleep(2000)]));
    }
  }
}

// The second click of a double click would come straight back.
byId("duel").addEventListener("click", ({ detail }) => detail > 1 || command("KeyQ"));

shapeLink();
void stay();
void poll(updateStatus);
requestAnimationFrame(frame);
setInterval(refresh, 100);
