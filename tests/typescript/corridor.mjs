// Walks to the wall of each zone of the game "corridor", and prints what it has there as a JSON line.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "tickmesh";
import WebSocket from "ws";

const wallOf = ({ level }) => level[0] + 256 * level[1];
const text = (bytes) => new TextDecoder().decode(bytes);
let [made, moves] = [0, 0];
const client = await connect(JSON.parse(process.argv[2]), {
  WebSocket,
  newMove(setup) {
    made++;
    return (e, { buttons }) => {
      moves++;
      const x = Math.min(e.pos.x + (buttons & 1) * setup.options.speed, wallOf(setup));
      if (x !== e.pos.x) e.private[0]++;
      e.pos.x = x;
    };
  },
});
client.input({ buttons: 1 });
for (const zone of ["main", "cellars"]) {
  if (zone !== client.setup().zone) client.command(new TextEncoder().encode(zone));
  for (moves = 0; ; await sleep(10)) {
    if (client.error) throw client.error;
    const [setup, globals] = [client.setup(), client.globals()];
    const drawn = client.view().find((e) => e.state.avatar);
    const own = client.entities().find((e) => e.avatar);
    if (drawn?.state.pos.x > wallOf(setup)) throw new Error("the avatar is predicted through the wall");
    if (setup.zone !== zone || text(globals.text) !== zone || globals.fields[1] !== wallOf(setup)) continue;
    if (own?.pos.x !== wallOf(setup) || moves === 0) continue;
    const level = setup.level.length;
    console.log(JSON.stringify([made, level, setup.options, own.pos.x, text(own.text), own.more[20], own.private]));
    break;
  }
}
client.close();
