// The page. It gets a ticket from the backend, sends the keys to the match, and draws the match's entities.
import { connect } from "./tickmesh.js";

const COIN = 2;
const g = /** @type {CanvasRenderingContext2D} */ (document.querySelector("canvas")?.getContext("2d"));
/** @param {string} text */
const say = (text) => document.querySelector("#status")?.replaceChildren(text);
addEventListener("error", (event) => say(`The page has failed: ${event.error?.message ?? event.message}`));

sessionStorage.player ??= `guest-${Math.floor(Math.random() * 1e6)}`;

/** @param {import("tickmesh").Options} options */
async function join(options) {
  for (;;) {
    try {
      const reply = await fetch(`/join?player=${sessionStorage.player}`, { method: "POST" }).catch(() => undefined);
      const ticket = await reply?.json().catch(() => undefined);
      if (!ticket?.token) throw new Error(ticket?.error?.message ?? "the backend does not answer");
      return await connect(ticket, options);
    } catch (error) {
      say(`Cannot join: ${/** @type {Error} */ (error).message}. Trying again…`);
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}

// The client fetches the rules from the cluster, and predicts with them.
const client = await join({
  onEvent({ kind, player }) {
    if (kind === "victory")
      say(`${player === sessionStorage.player ? "You win" : `${player} wins`}! Reload to play again.`);
  },
});
say("Collect ten coins with the arrows. You are green. Open another tab for another player.");
void client.done.then(({ detail }) => client.info().reason === "over" || say(`${detail}. Reload to play again.`));

/** @type {Record<string, number>} */
const held = {};
/** @type {(code: string, down: boolean) => void} */
function press(code, down) {
  held[code] = Number(down);
  const { ArrowLeft = 0, ArrowRight = 0, ArrowUp = 0, ArrowDown = 0 } = held;
  if (!client.error) client.input({ data: Uint8Array.of(ArrowRight - ArrowLeft, ArrowDown - ArrowUp) });
}
window.onkeydown = window.onkeyup = (event) => {
  if (!event.code.startsWith("Arrow") || (event.altKey && event.type === "keydown")) return;
  event.preventDefault();
  press(event.code, event.type === "keydown");
};
window.onblur = () => {
  for (const code in held) press(code, false);
};
for (const button of document.querySelectorAll("button")) {
  button.onpointerdown = button.onpointerleave = ({ type }) => press(button.value, type === "pointerdown");
  button.oncontextmenu = () => false;
}

requestAnimationFrame(function draw() {
  requestAnimationFrame(draw);
  g.reset();
  Object.assign(g, { font: "bold 18px system-ui", textAlign: "center", textBaseline: "middle" });
  for (const { x, y, state } of client.view()) {
    g.fillStyle = state.kind === COIN ? "gold" : state.owner === client.info().seat ? "lime" : "tomato";
    g.beginPath();
    g.arc(x, y, state.kind === COIN ? 10 : 20, 0, 2 * Math.PI);
    g.fill();
    g.fillStyle = "black";
    if (state.kind !== COIN) g.fillText(`${state.fields[0]}`, x, y);
  }
  g.fillStyle = "white";
  if (client.info().reconnecting) g.fillText("Reconnecting…", 400, 30);
});
