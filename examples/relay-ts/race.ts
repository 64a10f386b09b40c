// A whole game on relay, with no Go: the first player to pick up three coins wins.
import { connect, type Game } from "tickmesh";
import WebSocket from "ws";

const [LEFT, RIGHT, UP, DOWN] = [1, 2, 4, 8];
const SIZE = 24;

interface Race {
  random: number;
  coin: { x: number; y: number };
  runners: { seat: number; x: number; y: number; coins: number }[];
  result: string;
}

// Every client must draw the same numbers, so the generator is part of the state.
function anywhere(race: Race) {
  race.random = (Math.imul(race.random, 1664525) + 1013904223) >>> 0;
  return { x: (race.random >>> 24) % SIZE, y: (race.random >>> 16) % SIZE };
}

const game: Game<Race> = {
  init: ({ seed }) => ({ random: Number(seed % 2n ** 32n), coin: { x: 0, y: 0 }, runners: [], result: "" }),

  step(race, { tick, leaves, joins, inputs }) {
    race.runners = race.runners.filter((r) => !leaves.includes(r.seat));
    for (const { seat } of joins) race.runners.push({ seat, ...anywhere(race), coins: 0 });
    for (const r of race.runners) {
      const buttons = inputs.find((input) => input.seat === r.seat)?.buttons ?? 0;
      const down = (button: number) => (buttons & button ? 1 : 0);
      r.x = Math.min(Math.max(r.x + down(RIGHT) - down(LEFT), 0), SIZE);
      r.y = Math.min(Math.max(r.y + down(DOWN) - down(UP), 0), SIZE);
      if (Math.abs(r.x - race.coin.x) > 1 || Math.abs(r.y - race.coin.y) > 1) continue;
      race.coin = anywhere(race);
      if (++r.coins === 3) race.result ||= `seat ${r.seat} wins in tick ${tick}`;
    }
  },
};

// The argument is the reply of match.join, which a real game gets from its backend.
let result = "";
let coin = { x: 0, y: 0 };
const client = await connect(JSON.parse(process.argv[2]), {
  game,
  WebSocket, // a browser has its own
  onSealed(race) {
    // No rollback can take these back. A predicted coin would jump about as the runner turned.
    result = race.result;
    coin = { ...race.coin };
  },
  onDesync: (desync) => console.error("desync", desync),
});

// A real game would read the keyboard here, and draw.
const { seat } = client.info();
while (!result && !client.error) {
  const me = client.state()?.runners.find((r) => r.seat === seat);
  if (me) {
    const toward = (gap: number, less: number, more: number) => (gap < 0 ? less : gap > 0 ? more : 0);
    client.input({ buttons: toward(coin.x - me.x, LEFT, RIGHT) | toward(coin.y - me.y, UP, DOWN) });
  }
  await new Promise((resolve) => setTimeout(resolve, 16));
}
if (client.error) throw client.error;
console.log(result);
await client.leave();
