// Draws the level and the entities. The numbers are those of rules/move.go and rules/view.go.
export const SCALE = 0.1;
const TILE = 400;
const PLAYER = 1;
const utf8 = new TextDecoder();
/** @type {Record<string, string>} */
const tiles = { "#": "#69738a", "*": "#2f6b3c" };

/** @param {import("tickmesh").ConnectedClient} client */
export const own = (client) => client.view().find(({ state }) => state.avatar && state.owner === client.info().seat);

/**
 * @param {CanvasRenderingContext2D} g
 * @param {import("tickmesh").ConnectedClient} client
 */
export function draw(g, client) {
  g.reset();
  g.scale(SCALE, SCALE);
  Object.assign(g, { font: "130px system-ui", textAlign: "center", lineWidth: 40, strokeStyle: "white" });
  const level = utf8.decode(client.setup().level).split("\n");
  for (const [y, row] of level.entries()) {
    for (const [x, tile] of [...row].entries()) {
      g.fillStyle = tiles[tile] ?? "transparent";
      g.fillRect(x * TILE, y * TILE, TILE, TILE);
    }
  }
  for (const { x, y, angle, state } of client.view()) {
    const [team, , health, bot] = state.fields;
    g.fillStyle = team ? "tomato" : "deepskyblue";
    g.beginPath();
    g.arc(x, y, state.kind === PLAYER ? 150 : 50, angle, angle + 2 * Math.PI);
    g.fill();
    if (state.kind !== PLAYER) continue;
    if (state.owner !== client.info().seat) g.beginPath(); // only the own player has an outline
    g.moveTo(x, y);
    g.lineTo(x + 230 * Math.cos(angle), y + 230 * Math.sin(angle));
    g.stroke();
    g.fillRect(x - health * 40, y + 190, health * 80, 40);
    g.fillStyle = "white";
    g.fillText(`${utf8.decode(state.text)}${bot ? " (bot)" : ""}`, x, y - 200);
  }
}
