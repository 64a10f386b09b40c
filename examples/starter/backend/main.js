// The game's backend. It serves the page, seats players and prints the results. It knows tickmesh only through NATS.
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";
import { connect } from "@nats-io/transport-node";

const { NATS_URL = "127.0.0.1:4222", PORT = "8080" } = process.env;
const nats = await connect({ servers: NATS_URL.split(","), maxReconnectAttempts: -1 });

/**
 * Returns a ticket for a match that has room, which is a new one if need be.
 * @param {string | null} player
 */
async function join(player) {
  const request = { game: "starter", player, settings: { mode: "timewarp" } };
  return (await nats.request("tickmesh.api.match.join", JSON.stringify(request), { timeout: 12_000 })).string();
}

// A plain subscription can miss an event. For results that matter, use a JetStream consumer.
nats.subscribe("tickmesh.event.*.victory", {
  callback(error, message) {
    if (error) throw error;
    const { match, player } = message.json();
    console.log(`${JSON.stringify(player)} wins the match ${match}`);
  },
});

/** @type {Record<string, string>} */
const types = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml" };

// It trusts whoever calls, so it listens on loopback. A real one knows who its players are.
createServer(async (request, response) => {
  try {
    const { pathname, searchParams } = new URL(request.url ?? "", "http://localhost");
    if (request.method === "POST" && pathname === "/join") {
      const reply = await join(searchParams.get("player"));
      const { error } = JSON.parse(reply);
      response.writeHead(error ? 502 : 200, { "Content-Type": "application/json" }).end(reply);
      return;
    }
    const name = pathname === "/" ? "/index.html" : pathname;
    const file = await readFile(new URL(`../web${name}`, import.meta.url)).catch(() => undefined);
    response
      .writeHead(file ? 200 : 404, { "Content-Type": types[extname(name)] ?? "application/octet-stream" })
      .end(file);
  } catch (error) {
    const reply = { error: { message: `the cluster does not answer (${error})` } };
    response.writeHead(502, { "Content-Type": "application/json" }).end(JSON.stringify(reply));
  }
}).listen(Number(PORT), "127.0.0.1", () => console.log(`listening on port ${PORT}`));
