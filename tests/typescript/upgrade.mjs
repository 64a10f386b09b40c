// Plays with the versions of arena that it is given, and prints each version that it comes to play, or its refusal.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "tickmesh";
import WebSocket from "ws";

const [ticket, ...versions] = process.argv.slice(2);
const outcomes = new Set();
const client = await connect(JSON.parse(ticket), {
  WebSocket,
  games: versions.map((version) => ({ name: "arena", version })),
  onOutcome: (outcome) => outcomes.add(outcome.fate),
});
for (let [seen, played, buttons] = ["", "", 0]; played !== "next" && !client.error; await sleep(10)) {
  client.input({ buttons: buttons++ & 1 });
  const { version, reconnects } = client.info();
  if (version !== seen) outcomes.clear();
  seen = version;
  if (version !== played && client.view().length > 0 && outcomes.has("final")) {
    played = version;
    console.log(version, reconnects);
  }
}
if (client.error) console.log(client.error.reason, outcomes.has("unknown"));
client.close();
