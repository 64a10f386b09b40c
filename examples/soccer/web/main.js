import { connect } from "./tickmesh.js";

const [BALL, CRATE] = [1, 2];
const TEAMS = ["#f0524f", "#4da3ff"];
const g = /** @type {CanvasRenderingContext2D} */ (document.querySelector("canvas")?.getContext("2d"));
/** @type {(id: string, text: string) => void} */
const show = (id, text) => document.getElementById(id)?.replaceChildren(text);
/** @param {string} text */
const say = (text) => show("status", text);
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

// ?rtt=200ms adds that much to the round trip, which makes the rollbacks deeper.
const [, amount = 0, unit] = /[?&]rtt=([\d.]+)(s?)/.exec(location.search) ?? [];
export const client = await join({
  shape: { rtt: Number(amount) * (unit ? 1000 : 1) || 0 },
  onEvent({ kind, data }) {
    if (kind === "goal") say(`Goal for ${new TextDecoder().decode(data)}!`);
    if (kind === "result") say("The match is over. Reload to play again.");
  },
});
const keys = matchMedia("(pointer: coarse)").matches ? "The arrows run" : "The arrow keys run, and space kicks";
say(`${keys}. Your player has a ring. Open another tab for another player.`);
void client.done.then(({ detail }) => client.info().reason === "over" || say(`${detail}. Reload to play again.`));

/** @type {Record<string, number>} */
const held = {};
/** @type {(code: string, down: boolean) => void} */
function press(code, down) {
  held[code] = Number(down);
  const { ArrowLeft = 0, ArrowRight = 0, ArrowUp = 0, ArrowDown = 0, Space = 0 } = held;
  if (!client.error) client.input({ buttons: Space, data: Uint8Array.of(ArrowRight - ArrowLeft, ArrowDown - ArrowUp) });
}
window.onkeydown = window.onkeyup = (event) => {
  if (!/^(Arrow|Space)/.test(event.code) || (event.altKey && event.type === "keydown")) return;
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

const lines = new Path2D("M-12-7h24v14h-24zM0-7v14M-12-2.5h-1.5v5h1.5M12-2.5h1.5v5h-1.5");
lines.moveTo(2, 0);
lines.arc(0, 0, 2, 0, 2 * Math.PI);

// The drawing is in metres from the centre spot, and entities are in millimetres.
requestAnimationFrame(function draw() {
  requestAnimationFrame(draw);
  const [red = 0, blue = 0] = client.globals().fields;
  show("score", client.info().reconnecting ? "Reconnecting…" : `${red} : ${blue}`);
  g.reset();
  g.setTransform(35, 0, 0, 35, 490, 260);
  Object.assign(g, { strokeStyle: "white", lineWidth: 0.08 });
  g.stroke(lines);
  for (const { x, y, angle, state } of client.view()) {
    g.save();
    g.translate(x / 1000, y / 1000);
    g.rotate(angle);
    g.beginPath();
    if (state.kind === CRATE) g.rect(-0.6, -0.6, 1.2, 1.2);
    else g.arc(0, 0, state.kind === BALL ? 0.4 : 0.6, 0, 2 * Math.PI);
    g.fillStyle = state.kind === BALL ? "white" : state.kind === CRATE ? "#b98a4e" : TEAMS[state.fields[0]];
    g.fill();
    if (state.avatar && state.owner === client.info().seat) g.stroke();
    g.fillStyle = "black";
    if (state.kind === BALL) g.fillRect(0.08, -0.1, 0.2, 0.2); // shows the spin
    g.restore();
  }
});
