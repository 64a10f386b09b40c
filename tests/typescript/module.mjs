// Plays a match with nothing but the module that it offers, and prints a line for each stage that it is given.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "tickmesh";
import WebSocket from "ws";

const [ticket, ...stages] = process.argv.slice(2);
const client = await connect(JSON.parse(ticket), { WebSocket, shape: { rtt: 120 } });
const inputs = client.info().replication === "inputs";
const own = () => client.entities().find((e) => e.avatar && e.owner === client.info().seat);
const drawn = () => client.view().find((e) => e.state.id === own()?.id);

async function until(holds) {
  for (; !holds(); await sleep(10)) {
    if (client.error) throw client.error;
  }
}

async function checked() {
  const from = client.info().hashesChecked;
  await until(() => client.view().length > 0 && client.info().hashesChecked > from + 5);
}

for (const stage of stages) {
  const [kind, name] = stage.split(" ");
  if (kind === "walk") {
    if (name !== client.info().zone) client.command(new TextEncoder().encode(name));
    client.input({ buttons: 1 });
    await until(() => new TextDecoder().decode(client.globals().text) === name && own()?.pos.x > 0);
    // Only prediction can take the avatar beyond the zone's.
    if (client.info().mode !== "lockstep") await until(() => drawn()?.state.private[0] > own().private[0]);
  } else if (kind === "turn") {
    // Only prediction shows an input before a round trip has passed.
    await until(() => drawn() && client.info().phase === "running");
    let n = 0;
    await until(() => {
      client.input({ data: Uint8Array.of(0, 0, 1 + (n++ % 2)) });
      return drawn() && client.info().response > 0 && client.info().response < 100;
    });
  } else if (kind === "version") {
    await until(() => client.info().version === name && !client.info().catchingUp);
    client.input({ buttons: name.length, data: new Uint8Array(9).fill(7) });
    client.keyCommand(new Uint8Array([1, 2]));
    await until(() => client.info().pending === 0);
  } else {
    while (!client.error) await sleep(10);
    console.log(`${client.error.reason}: ${client.error.detail}`);
    break;
  }
  if (inputs) await checked();
  console.log(`${stage}: ${client.info().desyncs} desyncs`);
}
client.close();
