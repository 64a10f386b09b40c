import { connect } from "./tickmesh.js";

const [BALL, CRATE] = [1, 2];
const TEAMS = ["#f0524f", "#4da3ff"];
const g = /** @type {CanvasRenderingContext2D} */ (document.querySelector("canvas")?.getContext("2d"));
/** @type {(id: string, text: string) => void} */
const show = (id, text) => document.getElementById(id)?.replaceChildren(text);
addEventListener("error", (event) => show("status", event.message));

sessionStorage.player ??= `guest-${Math.floor(Math.random() * 1e6)}`;
const reply = await fetch(`/join?player=${sessionStorage.player}`, { method: "POST" });
if (!reply.ok) throw new Error(await reply.text());

// ?rtt=200 adds that many milliseconds to the round trip, which makes the rollbacks deeper.
export const client = await connect(await reply.json(), {
  shape: { rtt: Number(new URLSearchParams(location.search).get("rtt")) },
  onEvent({ kind, data }) {
    if (kind === "goal") show("status", `Goal for ${new TextDecoder().decode(data)}!`);
    if (kind === "result") show("status", "The match is over. Reload to play again.");
  },
});
show("status", "The arrow keys run, and space kicks. Open another tab for another player.");
void client.done.then(({ detail }) => client.info().reason === "over" || show("status", detail));

/** @type {Record<string, number>} */
const held = {};
window.onkeydown = window.onkeyup = (event) => {
  if (!/^(Arrow|Space)/.test(event.code)) return;
  event.preventDefault();
  held[event.code] = Number(event.type === "keydown");
  const { ArrowLeft = 0, ArrowRight = 0, ArrowUp = 0, ArrowDown = 0, Space = 0 } = held;
  if (!client.error) client.input({ buttons: Space, data: Uint8Array.of(ArrowRight - ArrowLeft, ArrowDown - ArrowUp) });
};

const lines = new Path2D("M-12-7h24v14h-24zM0-7v14M-12-2.5h-1.5v5h1.5M12-2.5h1.5v5h-1.5");
lines.moveTo(2, 0);
lines.arc(0, 0, 2, 0, 2 * Math.PI);

// The drawing is in metres from the centre spot, and entities are in millimetres.
requestAnimationFrame(function draw() {
  requestAnimationFrame(draw);
  const [red = 0, blue = 0] = client.globals().fields;
  show("score", `${red} : ${blue}`);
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
