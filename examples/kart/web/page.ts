import { connect, type MatchEvent } from "tickmesh";

const [LAP, KART] = [60_000, 1];
const g = document.querySelector("canvas")?.getContext("2d") as CanvasRenderingContext2D;
const say = (text: string) => document.querySelector("pre")?.prepend(`${text}\n`);
addEventListener("error", (event) => say(event.message));

function onEvent({ kind, player, data }: MatchEvent) {
  if (kind === "item") say(`${player} has a ${new TextDecoder().decode(data)}`);
  if (kind === "victory") say(`${player} wins! Reload for another race.`);
}

const reply = await fetch(`/join${location.search}`, { method: "POST" });
if (!reply.ok) throw new Error(await reply.text());
const client = await connect(await reply.json(), { onEvent });
void client.done.then((error) => error.reason === "ended" || say(error.detail));

const held: Record<string, number> = {};
window.onkeydown = window.onkeyup = ({ code, type }) => {
  held[code] = Number(type === "keydown");
  const { ArrowUp = 0, ArrowLeft = 0, ArrowRight = 0, Space = 0 } = held;
  if (!client.error) client.input({ buttons: Space, data: Uint8Array.of(ArrowUp, ArrowRight - ArrowLeft) });
};

// The track is straight in the rules, and a ring on the screen.
requestAnimationFrame(function draw() {
  requestAnimationFrame(draw);
  g.reset();
  g.lineWidth = 90;
  g.stroke(new Path2D("M460 260A200 200 0 1 0 460 260.1"));
  for (const { x, y, state } of client.view()) {
    g.setTransform(1, 0, 0, 1, 260, 260);
    g.rotate((-2 * Math.PI * x) / LAP);
    g.fillStyle = state.kind !== KART ? "gold" : state.owner === client.info().seat ? "lime" : "tomato";
    g.fillRect(192 + y / 80, -8, 16, state.kind === KART ? 26 : 16);
  }
});
