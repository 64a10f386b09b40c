// Matches of 8 at 25 Hz on Colyseus, with trivial rules. load.mjs forks it, and asks for its counters.
import { Server, Room } from "@colyseus/core";
import { WebSocketTransport } from "@colyseus/ws-transport";
import { schema, t } from "@colyseus/schema";

const INT16 = process.env.INT16 === "1"; // quantised fields instead of float32
const num = () => (INT16 ? t.int16() : t.float32());
const q = INT16 ? (v) => Math.round(v * 16) : (v) => v;
const Player = schema({ x: num(), y: num(), vx: num(), vy: num(), angle: num(), hp: t.uint8(), ack: t.uint16() }, "Player");
const State = schema({ players: t.map(Player) }, "State");
let inputs = 0;

class Arena extends Room {
  maxClients = 8;
  sims = new Map();
  onCreate() {
    this.setState(new State());
    this.onMessageBytes(0, (client, b) => {
      const s = client.userData;
      s.seq = b[0] | (b[1] << 8); s.dir = b[2]; s.turn = b[3] - 1; s.fire = b[4];
      inputs++;
    });
    this.setSimulationInterval(() => this.step(), 40);
    this.patchRate = 40; // set second, so that the patch timer fires after the simulation's
  }
  step() {
    for (const s of this.sims.values()) {
      const a = (s.dir * Math.PI) / 128, p = s.p;
      s.vx = s.vx * 0.8 + Math.cos(a) * 40; s.vy = s.vy * 0.8 + Math.sin(a) * 40;
      s.x = (s.x + s.vx * 0.04 + 2000) % 2000; s.y = (s.y + s.vy * 0.04 + 2000) % 2000;
      s.angle = (s.angle + s.turn * 0.1 + 2 * Math.PI) % (2 * Math.PI);
      p.x = q(s.x); p.y = q(s.y); p.vx = q(s.vx); p.vy = q(s.vy); p.angle = q(s.angle);
      if (s.fire) p.hp = (p.hp + 99) % 100;
      p.ack = s.seq;
    }
  }
  onJoin(client) {
    const p = new Player();
    p.hp = 99;
    this.state.players.set(client.sessionId, p);
    client.userData = { p, x: 1000, y: 1000, vx: 0, vy: 0, angle: 0, seq: 0, dir: 0, turn: 0, fire: 0 };
    this.sims.set(client.sessionId, client.userData);
  }
  onLeave(client) {
    this.sims.delete(client.sessionId);
    this.state.players.delete(client.sessionId);
  }
}

const server = new Server({ transport: new WebSocketTransport(), greet: false, gracefullyShutdown: false });
server.define("arena", Arena);
await server.listen(+process.argv[2], "127.0.0.1");
process.on("message", () => process.send({ cpu: process.cpuUsage(), rss: process.memoryUsage.rss(), inputs, wakeUps: process.resourceUsage().voluntaryContextSwitches }));
process.on("disconnect", () => process.exit(0));
process.send("ready");
