import type { Info } from "../../src/index.js";
import { byId, setText } from "../shared/dom.js";
import { post } from "./demo.js";

const ABOUT = "Its process is killed outright. Another node goes on from the journal.";
/** How long a refusal is shown. */
const REFUSAL_FOR = 4000;

/** The button that kills a node, and the note that says what came of it. */
export class Killer {
  /** The kill whose takeover the page is waiting to see. */
  pending?: { node: string; zone: string; epoch: number; at: number };
  private readonly button = byId<HTMLButtonElement>("kill");
  private asking = false;
  private note = ABOUT;
  private refusal = { text: "", until: 0 };

  /** `killed` is called when the demo has done it. */
  constructor(info: () => Info | undefined, killed: (node: string) => void) {
    this.button.addEventListener("click", async () => {
      const now = info();
      if (!now) return;
      const { match, node, zone, epoch } = now;
      const pending = { node, zone, epoch, at: performance.now() };
      [this.pending, this.asking, this.button.disabled] = [pending, true, true];
      try {
        // The zone may have moved since the page last heard of it.
        pending.node = (await post<{ node: string }>("kill", { id: match, zone })).node;
        killed(pending.node);
      } catch (error) {
        this.pending = undefined;
        this.refusal = { text: `Nothing was killed: ${(error as Error).message}.`, until: Date.now() + REFUSAL_FOR };
      }
      this.asking = false;
    });
  }

  /** For another match, or for none. */
  reset() {
    [this.pending, this.note] = [undefined, ABOUT];
  }

  /** `whole` says that every node is up. `watch` is a spectator's delay, which would falsify the time. */
  show(info: Info | undefined, whole: boolean, watch: string) {
    const { pending } = this;
    if (pending && info && (info.epoch > pending.epoch || info.zone !== pending.zone)) {
      const after = watch === "5s" ? "" : `, ${((performance.now() - pending.at) / 1000).toFixed(1)} s later`;
      this.note = `${pending.node} was killed. ${watch ? "The match went" : "You played"} on at ${info.node}${after}.`;
      this.pending = undefined;
    }
    this.button.disabled = !info || !whole || this.asking || this.pending !== undefined;
    setText("killed", Date.now() < this.refusal.until ? this.refusal.text : this.note);
  }
}
