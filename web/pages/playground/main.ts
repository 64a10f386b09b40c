import { type Drawn, type Info, type MatchEvent, TickmeshError } from "../../src/index.js";
import { sleep } from "../shared/api.js";
import { byId, setText } from "../shared/dom.js";
import { BEAM, Field } from "./arena.js";
import { Meter } from "./meter.js";
import { clearPanels, type Status, showEvent, showNodes, showPlayers } from "./panels.js";
import { Pilot } from "./pilot.js";
import { close, open, post, type Session } from "./session.js";
import { Stage } from "./stage.js";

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
const stage = new Stage(canvas);
const shape = { rtt: 0, jitter: 0, loss: 0 };
const nameBox = byId<HTMLInputElement>("name");
const role = byId<HTMLSelectElement>("role");
const killButton = byId<HTMLButtonElement>("kill");
let meter = new Meter();
let failover: { node: string; epoch: number; at: number } | undefined;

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
const pilot = new Pilot(canvas, stage.toField, { change: steer, beam: () => act((s) => s.seat.command(BEAM)) });

function frame() {
  requestAnimationFrame(frame);
  const s = page.session;
  const seat = s?.seat.info().seat;
  const view = s?.eyes.view() ?? [];
  page.own = view.find((e) => e.state.avatar && e.state.owner === seat);
  const ghost = s && s.seat === s.eyes ? s.eyes.entities().find((e) => e.avatar && e.owner === seat) : undefined;
  stage.draw({ view, own: page.own, ghost, name });
  steer();
}

function banner(info: Info) {
  if (failover) return `${failover.node} is dead. Another node is taking the match over…`;
  if (info.reconnecting) return "Reconnecting…";
  if (info.phase !== "running") return `The match is ${info.phase}${info.detail && `: ${info.detail}`}`;
  return page.own?.state.fields[Field.health] === 0 ? "You were shot. Back in a moment." : "";
}

function refresh() {
  const { session, status } = page;
  killButton.disabled = !session || !status || failover !== undefined || status.nodes.some((n) => n.down);
  if (!session) return setText("banner", page.trouble);
  const info = session.seat.info();
  if (failover && info.epoch > failover.epoch) {
    const after = ((performance.now() - failover.at) / 1000).toFixed(1);
    setText("killed", `${failover.node} was killed. You played on at ${info.node.split("@")[0]}, ${after} s later.`);
    failover = undefined;
  }
  setText("banner", banner(info));
  meter.show(info, lag(session) || info.response);
  if (status) showPlayers(status.match, session.eyes.entities(), info.seat);
}

async function poll() {
  const session = page.session;
  const status = session && (await post<Status>("status", { id: session.seat.info().match }).catch(() => undefined));
  if (status && session === page.session) {
    page.status = status;
    showNodes(status);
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
    byId<HTMLAnchorElement>("second").href = `?mode=${mode}`;
    setText("about", ABOUT[mode]);
    clearPanels();
    const onEvent = (event: MatchEvent) => {
      stage.event(event);
      if (event.key) showEvent(event, name);
    };
    try {
      const session = await open({ mode, player: nameBox.value, delay: role.value }, shape, onEvent);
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
  failover = { node: info.node.split("@")[0], epoch: info.epoch, at: performance.now() };
  try {
    await post("kill", { id: info.match });
    if (page.status) {
      for (const node of page.status.nodes) node.down ||= node.name === failover?.node;
      showNodes(page.status);
    }
  } catch (error) {
    failover = undefined;
    setText("killed", message(error));
  }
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
nameBox.value = query.get("name") ?? sessionStorage.getItem("name") ?? "";
for (const control of [byId("modes"), nameBox, role]) control.addEventListener("change", () => chosen());
nameBox.addEventListener("keydown", (e) => e.key === "Enter" && nameBox.blur());

void stay();
requestAnimationFrame(frame);
setInterval(refresh, 100);
for (;;) await poll().then(() => sleep(500));
