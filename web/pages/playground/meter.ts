import type { Info } from "../../src/index.js";
import { byId, millis, setText, surface } from "../shared/dom.js";
import { METRE } from "./arena.js";

const SPAN = 10_000;
/** A line is broken where its samples are further apart. */
const GAP = 500;
const MISSING = "–";

/** The client reports a time that it has not measured as 0. */
const measured = (ms: number | undefined) => (ms ? millis(ms) : MISSING);

/** Shows what a player feels, over the last ten seconds. */
export class Meter {
  private samples: { at: number; response: number; confirm: number; count: number; sum: number }[] = [];
  private zone = "";
  private before = { count: 0, sum: 0 };

  /**
   * `info` is missing while nothing can be measured. `response` is from the latest action to the picture's
   * showing it. Only a ship that is `predicted` can be corrected.
   */
  show(info: Info | undefined, response: number, predicted: boolean) {
    const at = performance.now();
    this.samples = this.samples.filter((s) => s.at > at - SPAN);
    if (info) this.sample(at, info, response);
    const [first, last] = [this.samples[0], info && this.samples.at(-1)];
    const count = last && predicted ? last.count - first.count : undefined;
    setText("response", measured(last?.response));
    setText("confirm", measured(last?.confirm));
    setText("corrections", count ?? MISSING);
    setText("error", last && count ? `${(((last.sum - first.sum) / count / METRE) * 100).toFixed(1)} cm` : MISSING);
    const clock = info?.rtt ? `±${millis(info.uncertainty)}` : MISSING;
    setText("link", `measured ${measured(info?.rtt)} · clock ${clock}`);
    this.chart(at);
  }

  private sample(at: number, { zone, confirm, corrections: { own } }: Info, response: number) {
    // The client counts corrections anew in each zone.
    if (zone !== this.zone) [this.zone, this.before] = [zone, this.samples.at(-1) ?? this.before];
    const [count, sum] = [own.count + this.before.count, own.sum + this.before.sum];
    this.samples.push({ at, response: confirm && response, confirm, count, sum });
  }

  private chart(now: number) {
    const { g, width, height } = surface(byId<HTMLCanvasElement>("chart"));
    const top = 100 * Math.ceil(Math.max(150, ...this.samples.map((s) => 1.2 * s.confirm)) / 100);
    const x = (at: number) => width * (1 - (now - at) / SPAN);
    g.fillStyle = "#232d42";
    g.fillRect(0, 0, width, 1);
    g.fillRect(0, height - 1, width, 1);
    g.fillStyle = "#8d99b3";
    g.font = "10px system-ui, sans-serif";
    g.fillText(`${top} ms`, 0, 12);
    g.fillStyle = "#ffb454";
    this.samples.forEach((s, i) => {
      if (i > 0 && s.count > this.samples[i - 1].count) g.fillRect(x(s.at) - 1, height - 12, 2, 12);
    });
    g.lineWidth = 1.5;
    g.lineJoin = "round";
    for (const series of ["confirm", "response"] as const) {
      g.strokeStyle = series === "confirm" ? "#e4e9f4" : "#4fe3c1";
      g.beginPath();
      let before = -Infinity;
      for (const s of this.samples.filter((s) => s[series] > 0)) {
        g[s.at - before > GAP ? "moveTo" : "lineTo"](x(s.at), (height - 2) * (1 - s[series] / top));
        before = s.at;
      }
      g.stroke();
    }
  }
}
