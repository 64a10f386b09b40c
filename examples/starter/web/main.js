// The page. It gets a ticket from the backend, sends the keys to the match, and draws the match's entities.
import { connect } from "./tickmesh.js";

const COIN = 2;
const g = /** @type {CanvasRenderingContext2D} */ (document.querySelector("canvas")?.getContext("2d"));
/** @param {string} text */
const say = (text) => document.querySelector("#status")?.replaceChildren(text);
addEventListener("error", (event) => say(event.message));

sessionStorage.player ??= `guest-${Math.floor(Math.random() * 1e6)}`;
const reply = await fetch(`/join?player=${sessionStorage.player}`, { method: "POST" });
if (!reply.ok) throw new Error(await reply.text());

// The client fetches the rules from the cluster, and predicts with them.
const client = await connect(await reply.json(), {
  onEvent({ kind, player }) {
    if (kind === "victory")
      say(`${player === sessionStorage.player ? "You win" : `${player} wins`}! Reload to play again.`);
  },
});
say("Collect ten coins with the arrow keys. Open another tab for another player.");
void client.done.then(({ detail }) => client.info().reason === "over" || say(detail));

/** @type {Record<string, number>} */
const held = {};
window.onkeydown = window.onkeyup = (event) => {
  if (!event.code.startsWith("Arrow")) return;
  event.preventDefault();
  held[event.code] = Number(event.type === "keydown");
  const { ArrowLeft = 0, ArrowRight = 0, ArrowUp = 0, ArrowDown = 0 } = held;
  if (!client.error) client.input({ data: Uint8Array.of(ArrowRight - ArrowLeft, ArrowDown - ArrowUp) });
};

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
});
