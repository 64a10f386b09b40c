// A player for the Go tests. It reports where it stands as JSON lines, and takes orders on its input.
import { createInterface } from "node:readline";
import { connect } from "tickmesh";
import WebSocket from "ws";

const { ticket, shape, ballast = 0, entities = false, rematchWait, firewall } = JSON.parse(process.argv[2]);
const report = { sums: {}, events: [], desyncs: [], issued: 0, outcomes: {}, repeats: 0, commands: {}, rematches: 0 };
let corrupt = false;

// The sum depends on all that the game has seen, and on its order.
const game = {
  init: () => ({ sum: 0, commands: {}, notices: [], ballast: "x".repeat(ballast) }),
  step(state, { tick, leaves, joins, inputs, commands, disconnects, reconnects, ending }) {
    state.notices.push(...disconnects.map((seat) => `lost ${seat}`), ...reconnects.map((seat) => `back ${seat}`));
    if (ending) state.notices.push("ending");
    const add = (...numbers) => {
      for (const n of numbers) state.sum = (Math.imul(state.sum, 31) + n) | 0;
    };
    add(tick, ...leaves, ...joins.map((j) => j.seat));
    for (const i of inputs) add(i.seat, i.buttons, ...i.data);
    for (const c of commands) {
      add(c.seat, ...c.data);
      state.commands[c.seat] = (state.commands[c.seat] ?? 0) + 1;
    }
  },
  hashEvery: 200,
  shareEvery: 1000,
};

const sockets = [];
class Tracked extends WebSocket {
  constructor(url, ...rest) {
    // Behind a firewall, only the first node lets the player in.
    super(firewall && !url.startsWith(ticket.websocket[0]) ? `${url}/blocked` : url, ...rest);
    sockets.push(this);
  }
}
const sleep = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

const told = new Set();
const client = await connect(ticket, {
  WebSocket: Tracked,
  shape,
  rematchWait,
  onRematch() {
    report.rematches++;
    report.sums = {};
    report.events = [];
  },
  game: entities ? undefined : game,
  move(avatar, { data }) {
    avatar.pos.x += data[0] ?? 0;
  },
  onSealed(state, tick) {
    if (corrupt) state.sum++;
    corrupt = false;
    if (tick % 5 === 0) report.sums[tick] = state.sum;
    report.notices = [...state.notices];
    report.commands = { ...state.commands };
  },
  onEvent: (e) => e.key && report.events.push(`${e.seq} ${e.kind} ${e.player} ${e.data}`),
  onDesync: (desync) => report.desyncs.push(desync),
  onOutcome({ action, fate }) {
    if (told.has(action)) report.repeats++;
    told.add(action);
    report.outcomes[fate] = (report.outcomes[fate] ?? 0) + 1;
  },
}).catch((error) => {
  console.log(JSON.stringify({ error: error.reason }));
  process.exit();
});

let acting = client.info().seat !== 0xffff;
let frame = 0;
const frames = setInterval(() => {
  client.state();
  report.drawn = client.view().length;
  if (acting && !client.error && client.info().phase !== "ended" && ++frame % 4 === 0) {
    const data = Uint8Array.of(frame % 50, frame >> 8);
    report.issued = frame % 20 ? client.input({ buttons: frame & 12, data }) : client.keyCommand(data);
  }
}, 16);
const ending = () => ({ error: client.error?.reason, detail: client.error?.detail });
const print = () => console.log(JSON.stringify({ ...report, info: client.info(), ...ending() }));
const reports = setInterval(print, 100);

const orders = createInterface({ input: process.stdin });
orders.on("close", () => client.close());
orders.on("line", (order) => {
  corrupt ||= order === "corrupt";
  if (order === "rest" || order === "leave") acting = false;
  if (order === "leave") client.leave();
  if (order === "freeze") sleep(10_000);
  if (order === "cut") {
    for (const socket of sockets) socket.terminate();
    sleep(1500);
  }
});

// Nothing of the client's may keep the process alive after this.
await client.done;
print();
clearInterval(frames);
clearInterval(reports);
orders.close();
