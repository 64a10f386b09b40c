/** What a visitor can choose, and how the address says it, as in ?mode=bucket&rtt=200ms&loss=5%&name=Ada. */
import { clamp } from "../../src/time.js";

export interface Settings {
  game: string;
  /** Arena's scheme. Plaza's zones have their own. */
  mode: string;
  /** Empty until the visitor chooses one. */
  name: string;
  /** A spectator's delay, such as "5s". It is empty for a player. */
  watch: string;
  /** Milliseconds. */
  rtt: number;
  jitter: number;
  /** Per cent. */
  loss: number;
}

const TIME: Record<string, number> = { "": 1, ms: 1, s: 1000 };
const SHARE: Record<string, number> = { "": 1, "%": 1 };

export const SLIDERS = {
  rtt: { max: 500, decimals: 0, units: TIME, example: "200ms", say: (n: number) => `${n} ms` },
  jitter: { max: 100, decimals: 0, units: TIME, example: "20ms", say: (n: number) => `±${n} ms` },
  loss: { max: 30, decimals: 1, units: SHARE, example: "5%", say: (n: number) => `${n}%` },
};
export type Slider = keyof typeof SLIDERS;
export const isSlider = (key: string): key is Slider => Object.hasOwn(SLIDERS, key);

/** Returns the settings of an address, and a sentence for each part that could not be followed. */
export function parse(query: string, games: string[]): { settings: Settings; problems: string[] } {
  const settings: Settings = { game: games[0], mode: "timewarp", name: "", watch: "", rtt: 60, jitter: 5, loss: 1 };
  const choices = { game: games, mode: ["timewarp", "bucket", "trailing", "lockstep"], watch: ["0s", "5s"] };
  const problems: string[] = [];
  for (const [key, given] of new URLSearchParams(query)) {
    const text = given.trim();
    const complain = (why: string) => problems.push(`The address has ${key}=${text}, ${why}.`);
    if (key === "name") settings.name = text;
    else if (key === "game" || key === "mode" || key === "watch") {
      if (choices[key].includes(text)) settings[key] = text;
      else complain(`which is none of ${choices[key].join(", ")}`);
    } else if (isSlider(key)) {
      const { max, decimals, units, example, say } = SLIDERS[key];
      const [, digits, unit] = /^(-?\d*\.?\d+) ?(ms|s|%|)$/.exec(text) ?? [];
      const value = Number(digits) * units[unit];
      if (!Number.isNaN(value)) settings[key] = Number(clamp(value, 0, max).toFixed(decimals));
      if (Number.isNaN(value)) complain(`which is not like ${example}, so it is ${say(settings[key])}`);
      else if (value < 0 || value > max) complain(`which is beyond the slider, so it is ${say(settings[key])}`);
    } else complain(`but the settings are ${Object.keys(settings).join(", ")}`);
  }
  return { settings, problems };
}

/** The reverse of parse. */
export function format(settings: Settings): string {
  const given = Object.entries(settings).filter(([, value]) => value !== "");
  return `?${new URLSearchParams(given)}`;
}
