import type { Info } from "../../src/index.js";
import { byId, millis, setText, surface } from "../shared/dom.js";
import { METRE } from "./arena.js";

const SPAN = 10_000;

/** Shows what a player feels, over the last ten seconds. */
export class Meter {
  private samples: { at: number; response: number; confirm: number; count: number; sum: number }[] = [];
  private zone = "";
  private before = { count: 0, sum: 0 };

  /** `response` is from the latest action to the picture's showing it. */
  show(info: Info, response: number) {
    const at = performance.now();
    const now = { at, response, confirm: info.confirm, ...info.corrections.own };
    // The client counts corrections anew in each zone.
    if (info.zone !== this.zone) [this.zone, this.before] = [info.zone, this.samples.at(-1) ?? this.before];
    now.count += this.before.count;
    now.sum += this.before.sum;
    this.samples = [...this.samples.filter((s) => s.at > at - SPAN), now];
    const [count, sum] = [now.count - this.samples[0].count, now.sum - this.samples[0].sum];
    setText("response", info.confirm ? millis(response) : "–");
    setText("confirm", info.confirm ? millis(info.confirm) : "–");
    setText("corrections", count);
    setText("error", count ? `${((sum / count / METRE) * 100).toFixed(1)} cm` : "–");
    setText("link", `round trip ${millis(info.rtt)} · clock ±${millis(info.uncertainty)}`);
    this.chart(at);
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
      for (const s of this.samples) g.lineTo(x(s.at), (height - 2) * (1 - s[series] / top));
      g.stroke();
    }
  }
}
