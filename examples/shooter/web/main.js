// The page. It queues at the backend, sends the controls to the match, and shows what the match sends back.
import { draw, own, SCALE } from "./draw.js";
import { connect } from "./tickmesh.js";

/** @type {(selector: string) => any} */
const $ = (selector) => document.querySelector(selector);
/** @param {string} text */
const say = (text) => $("#status").replaceChildren(text);
const utf8 = new TextDecoder();
const HELP = matchMedia("(pointer: coarse)").matches
  ? "The arrows walk. A finger on the map aims and fires."
  : "W, A, S and D walk. The mouse aims and fires.";

/** @type {import("tickmesh").ConnectedClient} */
export let client;

/**
 * Repeats a request until the backend has an answer, also through its restart.
 * @param {string} path
 */
async function ask(path) {
  for (;;) {
    const reply = await fetch(path, { method: "POST" }).catch(() => undefined);
    $("#trouble").hidden = !!reply && reply.status < 500;
    if (reply?.status === 200) return reply.json();
    if (reply?.status === 400) throw new Error(await reply.text());
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
}

$("#lobby").onsubmit = async (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  const { player, hero } = $("#lobby").elements;
  const ticket = crypto.randomUUID().replaceAll("-", "");
  window.onpagehide = () => navigator.sendBeacon(`/cancel?ticket=${ticket}`);
  $("#lobby").hidden = true;
  say("Waiting for five other players…");
  try {
    const seat = await ask(`/play?${new URLSearchParams({ ticket, player: player.value, hero: hero.value })}`);
    // The client fetches the game's module from the cluster, and predicts with it.
    client = await connect(seat, { onEvent, rematchWait: 60_000, onRematch: begin });
    begin();
    throw await client.done;
  } catch (error) {
    const { message, detail } = /** @type {import("tickmesh").TickmeshError} */ (error);
    say(detail ?? message);
    $("#lobby").hidden = false;
    $("main").hidden = $("#rematch").hidden = true;
  }
};

function begin() {
  say(HELP);
  $("main").hidden = false;
  $("#rematch").hidden = true;
}

/** @type {string[]} */
const log = [];

/** @param {import("tickmesh").MatchEvent} event */
function onEvent({ kind, player, data }) {
  const text = utf8.decode(data);
  if (kind === "chat") log.unshift(`${player}: ${text}`);
  if (kind === "kill") log.unshift(`${text} got ${player}`);
  log.splice(4);
  $("#log").textContent = log.join("\n");
  if (kind === "result") say({ 1: "Blue wins.", 2: "Red wins." }[JSON.parse(text).winner] ?? "It is a draw.");
  if (kind === "ended") $("#rematch").hidden = false;
}

const playing = () => client && !client.error && client.info().phase === "running";

$("#rematch").onclick = () => ask(`/rematch?match=${client.info().match}`).catch((error) => say(error.message));
$("#chat").onsubmit = (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  const { text } = $("#chat").elements;
  if (playing() && text.value) client.keyCommand(new TextEncoder().encode(text.value));
  text.value = "";
  text.blur();
};

/** @type {Record<string, number>} */
let held = {};
const mouse = { x: 0, y: 0, buttons: 0 };
window.onblur = () => (held = {});
window.onkeydown = window.onkeyup = ({ type, code, target }) => {
  held[code] = Number(type === "keydown" && !(target instanceof HTMLInputElement));
  sendControls();
};
for (const button of $("#pad").children) {
  button.onpointerdown = button.onpointerleave = (/** @type {PointerEvent} */ { type }) => {
    held[button.value] = Number(type === "pointerdown");
    sendControls();
  };
  button.oncontextmenu = () => false;
}
window.onpointermove =
  window.onpointerdown =
  window.onpointerup =
    ({ clientX, clientY, buttons, target }) => {
      if ($("#pad").contains(target)) return;
      const { left, top, width } = $("canvas").getBoundingClientRect();
      const scale = $("canvas").width / width / SCALE;
      mouse.x = (clientX - left) * scale;
      mouse.y = (clientY - top) * scale;
      mouse.buttons = target === $("canvas") ? buttons & 1 : 0;
      if (!buttons !== !held.mouse) sendControls(); // a click can be shorter than a frame
      held.mouse = buttons;
    };

// The encoding is that of Controls in rules/move.go.
function sendControls() {
  const me = playing() && own(client);
  if (!me) return;
  const { KeyW = 0, KeyA = 0, KeyS = 0, KeyD = 0 } = held;
  const aim = Math.round((Math.atan2(mouse.y - me.y, mouse.x - me.x) / Math.PI) * 128) << 8;
  client.input({ buttons: mouse.buttons, data: Uint8Array.of(KeyD - KeyA, KeyS - KeyW, aim, aim >> 8) });
}
setInterval(sendControls, 40);

requestAnimationFrame(function frame() {
  requestAnimationFrame(frame);
  if (!client || client.error) return;
  draw($("canvas").getContext("2d"), client);
  const [blue, red, endsAt] = client.globals().fields;
  const { tick, shown, reconnecting } = client.info();
  const seconds = Math.ceil((Math.max(endsAt - shown, 0) * tick) / 1000);
  const me = own(client);
  const ammunition = me ? (me.state.private?.[0] ?? 0) : "–";
  const score = `Blue ${blue} : ${red} Red · ${seconds} s · ammunition ${ammunition}`;
  $("#score").textContent = reconnecting ? "Reconnecting…" : score;
});
