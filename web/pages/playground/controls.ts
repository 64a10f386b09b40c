import { byId, setText } from "../shared/dom.js";
import { format, isSlider, parse, type Settings, SLIDERS } from "./settings.js";

const ABOUT: Record<string, string> = {
  timewarp: "The zone never waits. It rolls back to put each input into the tick in which it was made.",
  bucket: "Inputs wait a playout delay, and run together. Nothing rolls back, so a late input is deferred.",
  trailing: "Copies of the game run behind the one that is shown. An older one repairs it after a late input.",
  lockstep: "No tick runs without everybody's input, and nothing is predicted.",
};

type Control = HTMLInputElement | HTMLSelectElement;

/** Keeps the page's controls, its address and the settings in force the same. Each control is named after its setting. */
export class Controls {
  settings: Settings;
  private readonly controls = [...document.querySelectorAll<Control>("input[name], select[name]")];
  /** The setting that the newest entry of the history was made for. */
  private latest = "";

  /** `games` are those of the demo, the one to open first. `changed` is called after each change. */
  constructor(
    private readonly games: string[],
    changed: () => void,
  ) {
    sessionStorage.guest ??= `Pilot ${100 + Math.floor(Math.random() * 900)}`;
    for (const option of [...byId<HTMLSelectElement>("game").options]) {
      if (!games.includes(option.value)) option.remove();
    }
    for (const control of this.controls) {
      const key = control.name;
      const take = () => {
        Object.assign(this.settings, { [key]: isSlider(key) ? Number(control.value) : control.value.trim() });
        this.show();
        changed();
      };
      if (isSlider(key)) {
        Object.assign(control, { max: SLIDERS[key].max, step: 10 ** -SLIDERS[key].decimals });
        control.addEventListener("input", take);
      }
      control.addEventListener("change", () => {
        take();
        this.remember(key);
      });
    }
    addEventListener("popstate", () => {
      this.settings = this.read();
      this.show();
      changed();
    });
    this.settings = this.read();
    this.show();
  }

  get player(): string {
    return this.settings.name || sessionStorage.guest;
  }

  private read(): Settings {
    const { settings, problems } = parse(location.search, this.games);
    history.replaceState(null, "", format(settings));
    setText("problems", problems.join(" "));
    this.latest = "";
    return settings;
  }

  /** Back undoes a run of changes to one slider at once. */
  private remember(key: string) {
    const address = format(this.settings);
    if (address === location.search) return;
    history[isSlider(key) && key === this.latest ? "replaceState" : "pushState"](null, "", address);
    setText("problems", "");
    this.latest = key;
  }

  private show() {
    const { settings } = this;
    const shown: Record<string, string | number> = { ...settings, name: this.player };
    for (const control of this.controls) {
      const key = control.name;
      if (control.type === "radio") (control as HTMLInputElement).checked = control.value === shown[key];
      else control.value = `${shown[key]}`;
      if (isSlider(key)) setText(`${key}-value`, SLIDERS[key].say(settings[key]));
    }
    // The style sheet shows the parts that are for this game and role.
    const { game, mode, watch } = settings;
    Object.assign(document.body.dataset, { game, mode, role: watch ? "spectator" : "player" });
    setText("about", ABOUT[mode]);
    byId<HTMLAnchorElement>("second").href = format({ ...settings, name: "", watch: "" });
  }
}
