// The game's backend: it serves the page, seats players and prints the results. It knows tickmesh only through NATS.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "@nats-io/transport-node";

const { NATS = "127.0.0.1:4222", PORT = "8080", LAPS = "3" } = process.env;
const nats = await connect({ servers: NATS.split(","), maxReconnectAttempts: -1 }).catch((error) => {
  console.error(`No node answers at ${NATS}: ${error.message}. Start the cluster first, or set NATS.`);
  process.exit(1);
});
const DOWN = "the cluster does not answer";
let connected = true;

async function call(name: string, request: object) {
  if (!connected) throw new Error(DOWN);
  const message = await nats
    .request(`tickmesh.api.${name}`, JSON.stringify(request), { timeout: 12_000 })
    .catch(() => Promise.reject(new Error(DOWN)));
  const reply = message.json<{ error?: { code: string; message: string } }>();
  if (reply.error) throw new Error(reply.error.message, { cause: reply.error.code });
  return reply;
}

let race = randomUUID(); // the match that players join

async function join(player: string | null, id = race): Promise<object> {
  // The same request gives the same match, so it is safe to make one for each player.
  await call("match.create", { id, game: "kart", replication: "state", options: { laps: Number(LAPS) } });
  return call("match.join", { id, player }).catch((error) => {
    if (error.cause !== "ended" && error.cause !== "full") throw error;
    if (race === id) race = randomUUID();
    return join(player);
  });
}

nats.subscribe("tickmesh.event.*.*", {
  callback(error, message) {
    if (error) throw error;
    const { seq, kind, player = "", data = "" } = message.json<Record<string, string>>();
    console.log(`#${seq} ${kind} ${JSON.stringify(player)} ${atob(data)}`);
  },
});

const json = (reply: object) => ["application/json", JSON.stringify(reply)];
const routes: Record<string, (query: URLSearchParams) => Promise<string[]>> = {
  "GET /": async () => ["text/html", readFileSync("index.html", "utf8")],
  "GET /page.js": async () => ["text/javascript", readFileSync("dist/page.js", "utf8")],
  "POST /join": (query) => join(query.get("name")).then(json),
  "POST /flag": () => call("match.command", { id: race, key: "flag", data: btoa("flag") }).then(json),
};

// It trusts whoever calls, so it listens on loopback. A real one knows its players.
createServer(async (request, response) => {
  try {
    const url = new URL(request.url ?? "", "http://localhost");
    const [type, body] = (await routes[`${request.method} ${url.pathname}`]?.(url.searchParams)) ?? [];
    response.writeHead(type ? 200 : 404, { "Content-Type": type ?? "text/plain" }).end(body);
  } catch (error) {
    response.writeHead(502, { "Content-Type": "text/plain" }).end((error as Error).message);
  }
}).listen(Number(PORT), "127.0.0.1", () => console.log(`http://127.0.0.1:${PORT}/?name=ada`));

for await (const { type } of nats.status()) {
  if (type === "disconnect" || type === "reconnect") connected = type === "reconnect";
}
