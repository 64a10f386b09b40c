import { type ConnectedClient, connect, type MatchEvent } from "tickmesh";

const [LAP, KART] = [60_000, 1];
const ITEMS = ["no item", "a turbo", "a shell"];
const g = document.querySelector("canvas")?.getContext("2d") as CanvasRenderingContext2D;
const status = document.querySelector("#status") as HTMLElement;
const log = (text: string) => document.querySelector("pre")?.prepend(`${text}\n`);

sessionStorage.guest ??= `guest-${Math.floor(Math.random() * 1e6)}`;
const name: string = new URLSearchParams(location.search).get("name") || sessionStorage.guest;
let result = "";

function onEvent({ kind, player, data }: MatchEvent) {
  if (kind === "item") log(`${player} has a ${new TextDecoder().decode(data)}`);
  if (kind === "victory") result = `${player} wins! Reload for another race.`;
}

async function join(): Promise<ConnectedClient> {
  for (;;) {
    try {
      const reply = await fetch(`/join?${new URLSearchParams({ name })}`, { method: "POST" }).catch(() => undefined);
      if (!reply?.ok) throw new Error((await reply?.text()) ?? "the backend does not answer");
      return await connect(await reply.json(), { onEvent });
    } catch (error) {
      status.textContent = `Cannot join: ${(error as Error).message}. Trying again…`;
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}
const client = await join();

const held = new Set<string>();
function press(code: string, down: boolean) {
  held[down ? "add" : "delete"](code);
  const [up, left, right, space] = ["ArrowUp", "ArrowLeft", "ArrowRight", "Space"].map((key) => Number(held.has(key)));
  if (!client.error) client.input({ buttons: space, data: Uint8Array.of(up, right - left) });
}
window.onkeydown = window.onkeyup = (event) => {
  if (!/^(Arrow|Space)/.test(event.code) || (event.altKey && event.type === "keydown")) return;
  event.preventDefault();
  press(event.code, event.type === "keydown");
};
window.onblur = () => {
  for (const code of held) press(code, false);
};
for (const button of document.querySelectorAll("button")) {
  button.onpointerdown = button.onpointerleave = ({ type }) => press(button.value, type === "pointerdown");
  button.oncontextmenu = () => false;
}

function describe(): string {
  if (result) return result;
  if (client.error) return `You are out of the race: ${client.error.detail}. Reload for another.`;
  if (client.info().reconnecting) return "Reconnecting…";
  const karts = client.entities().filter((e) => e.kind === KART);
  const own = karts.find((e) => e.owner === client.info().seat);
  if (!own) return "Joining…";
  const [laps] = client.globals().fields;
  const lap = Math.min(Math.floor(Math.max(own.pos.x, 0) / LAP) + 1, laps);
  const place = 1 + karts.filter((e) => e.pos.x > own.pos.x).length;
  return `${name}: lap ${lap} of ${laps}, place ${place} of ${karts.length}, ${ITEMS[own.fields[0]]}`;
}

// The track is straight in the rules, and a ring on the screen.
requestAnimationFrame(function draw() {
  requestAnimationFrame(draw);
  if (status.textContent !== describe()) status.textContent = describe();
  g.reset();
  g.translate(260, 260);
  Object.assign(g, { lineWidth: 90, strokeStyle: "#444", font: "bold 20px system-ui", textAlign: "center" });
  g.stroke(new Path2D("M200 0A200 200 0 1 0 200 0.1"));
  for (let i = 0; i < 18; i++) {
    g.fillStyle = i % 2 ? "black" : "white"; // the finish line
    g.fillRect(155 + (i % 9) * 10, i < 9 ? -10 : 0, 10, 10);
  }
  for (const { x, y, state } of client.view()) {
    const own = state.kind === KART && state.owner === client.info().seat;
    const angle = (-2 * Math.PI * x) / LAP;
    g.save();
    g.rotate(angle);
    g.fillStyle = own ? "lime" : state.kind === KART ? "tomato" : "gold";
    g.fillRect(192 + y / 80, -8, 16, state.kind === KART ? 26 : 16);
    g.restore();
    if (!own) continue;
    const [left, top] = [(200 + y / 80) * Math.cos(angle), (200 + y / 80) * Math.sin(angle) + 36];
    Object.assign(g, { fillStyle: "lime", strokeStyle: "black", lineWidth: 4 });
    g.strokeText("you", left, top);
    g.fillText("you", left, top);
  }
});
