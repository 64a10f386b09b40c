/** Logs in, keeps the cluster's health fresh, and opens the view that the address names. */
import { Refused } from "../shared/api.js";
import { byId, setText } from "../shared/dom.js";
import { openGames } from "./games.js";
import { known, showHealth, showLocked, showSilence } from "./health.js";
import { openHistory } from "./history.js";
import { openMatch } from "./match.js";
import { openMatches } from "./matches.js";
import { openNodes } from "./nodes.js";
import type { Cluster, Store } from "./replies.js";
import { Visit } from "./requests.js";
import { openStore } from "./store.js";

const VIEWS = new Map([
  ["matches", openMatches],
  ["nodes", openNodes],
  ["store", openStore],
  ["games", openGames],
  ["history", openHistory],
]);

let visit: Visit | undefined;
let answering = false;
/** The address that is open, and how far each was scrolled. */
let opened = "";
const scrolled = new Map<string, number>();

/** The address is `#/view?query`, or `#match?query`. */
function open() {
  const [, path, query] = /^#?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const name = path === "" || path === "/" ? "matches" : path.startsWith("/") ? path.slice(1) : undefined;
  const view = name === undefined ? "match" : VIEWS.has(name) ? name : "matches";
  visit?.leave();
  // When the node is silent, the alarm says so for all of its requests.
  visit = new Visit(new URLSearchParams(query), (error) => {
    setText("failure", error && (answering || error instanceof Refused) ? error.message : "");
  });
  setText("failure", "");
  scrolled.set(opened, scrollY);
  opened = location.hash;
  for (const element of document.querySelectorAll<HTMLElement>(".view")) element.hidden = element.id !== `view-${view}`;
  for (const a of byId("views").querySelectorAll("a")) a.ariaCurrent = a.hash === `#/${view}` ? "page" : null;
  document.title = `${name === undefined ? path : view} · tickmesh inspector`;
  if (name === undefined) openMatch(visit, path);
  else VIEWS.get(view)?.(visit);
  scrollTo(0, name === undefined ? 0 : (scrolled.get(opened) ?? 0));
}

function lock(locked: boolean) {
  byId("login").hidden = !locked;
  byId("main").hidden = byId("views").hidden = locked;
  if (locked) {
    visit?.leave();
    visit = undefined;
    showLocked();
  } else if (!visit) {
    open();
  }
}

const always = new Visit(new URLSearchParams(), () => {});

async function refreshCluster() {
  const token = sessionStorage.getItem("token");
  try {
    known.cluster = await always.get<Cluster>("cluster");
    answering = true;
    lock(false);
    showHealth();
  } catch (error) {
    answering = false;
    if (!(error instanceof Refused && error.status === 401)) {
      showSilence(error instanceof Refused ? error.message : "");
    } else if (token === sessionStorage.getItem("token")) {
      if (token) setText("wrong", "That is not this cluster's token.");
      sessionStorage.removeItem("token");
      lock(true);
    }
  }
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = byId<HTMLInputElement>("token").value.trim().toLowerCase();
  if (!/^[0-9a-f]{1,256}$/.test(token)) {
    const text = "An admin token has only the digits 0 to 9 and the letters a to f. It is not the secret itself.";
    setText("wrong", token ? text : "Enter the token.");
    return;
  }
  setText("wrong", "");
  sessionStorage.setItem("token", token);
  void refreshCluster();
});

history.scrollRestoration = "manual";
addEventListener("hashchange", () => visit && open());
void always.every(1000, refreshCluster);
void always.every(2000, async () => {
  if (!answering) return 100;
  known.store = await always.get<Store>("store").catch(() => undefined);
  if (answering) showHealth();
  return undefined;
});
