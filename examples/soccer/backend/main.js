// Seats players and prints the results. `tickmesh dev` runs it, and serves the page.
import { createServer } from "node:http";
import { connect } from "@nats-io/transport-node";

const { NATS_URL = "127.0.0.1:4222", PORT = "8080" } = process.env;
const nats = await connect({ servers: NATS_URL.split(","), maxReconnectAttempts: -1 });

// Under input replication each browser runs the physics itself, and rolls it back when another's input comes late.
const settings = { mode: "timewarp", replication: "inputs", tick: "20ms" };

nats.subscribe("tickmesh.event.*.result", {
  callback(error, message) {
    if (error) throw error;
    const { match, data } = message.json();
    console.log(`the match ${match} ends ${atob(data)}`);
  },
});

createServer(async (request, response) => {
  try {
    const { pathname, searchParams } = new URL(request.url ?? "", "http://localhost");
    if (request.method !== "POST" || pathname !== "/join") return response.writeHead(404).end();
    const join = JSON.stringify({ game: "soccer", player: searchParams.get("player"), settings });
    const reply = (await nats.request("tickmesh.api.match.join", join, { timeout: 12_000 })).string();
    response.writeHead(JSON.parse(reply).error ? 502 : 200, { "Content-Type": "application/json" }).end(reply);
  } catch (error) {
    const reply = { error: { message: `the cluster does not answer (${error})` } };
    response.writeHead(502, { "Content-Type": "application/json" }).end(JSON.stringify(reply));
  }
}).listen(Number(PORT), "127.0.0.1");
