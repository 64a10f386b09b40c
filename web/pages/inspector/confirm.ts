/** The actions that change something. Each asks first. */
import { byId, setText } from "../shared/dom.js";
import { known, quorumNeeds } from "./health.js";
import { count, isolated } from "./parts.js";
import type { Match } from "./replies.js";
import { post } from "./requests.js";

const dialog = byId<HTMLDialogElement>("confirm");
const proceed = byId<HTMLButtonElement>("proceed");
let order: (() => Promise<unknown>) | undefined;

function ask(verb: string, subject: string, consequence: string, act: () => Promise<unknown>, danger = "") {
  order = act;
  byId<HTMLFormElement>("order").reset();
  byId("question").replaceChildren(`${verb} `, isolated(subject), "?");
  setText("consequence", consequence);
  setText("danger", danger);
  setText("refusal", "");
  setText("proceed", verb);
  byId("kick-options").hidden = verb !== "Kick";
  proceed.disabled = false;
  dialog.showModal();
  byId("cancel").focus(); // so that a second Enter does no harm
}

byId("cancel").addEventListener("click", () => dialog.close());
addEventListener("hashchange", () => dialog.close());
byId("order").addEventListener("submit", async (event) => {
  event.preventDefault();
  const asked = order;
  proceed.disabled = true;
  const failure = await asked?.().then(
    () => "",
    (error: Error) => error.message,
  );
  if (asked !== order) return;
  proceed.disabled = false;
  setText("refusal", failure ?? "");
  if (!failure) dialog.close();
});

export function drain(name: string) {
  const { nodes, self } = known.cluster;
  const node = nodes.find((n) => n.name === name);
  const load = node && !node.uncounted ? `${count(node.zones, "zone")} and ${count(node.peers, "connection")}` : "work";
  const alone = !nodes.some((n) => n.name !== name && n.status === "ready");
  const consequence = [
    alone ? `No other node is ready, so its ${load} have nowhere to go.` : `It hands its ${load} to other nodes.`,
    "It then exits, and this page cannot start it again.",
    name === self ? "It is the node that serves this page." : "",
  ];
  const danger = quorumNeeds(name) ? "Without it the store has no quorum, so every match will pause." : "";
  ask("Drain", name, consequence.join(" "), () => post(`nodes/${name}/drain`, {}), danger);
}

export function kick({ id, nonce }: Match, player: string) {
  ask("Kick", player, `The player loses its seat in ${id}.`, () => {
    const [reason, ban] = [byId<HTMLInputElement>("reason").value, byId<HTMLInputElement>("ban").checked];
    return post(`matches/${id}/kick`, { nonce, player, reason, ban });
  });
}

export function end({ id, nonce, players }: Match) {
  const consequence = `It ends at once for ${count(players.length, "player")}, and cannot be resumed.`;
  ask("End", id, consequence, () => post(`matches/${id}/end`, { nonce }));
}
