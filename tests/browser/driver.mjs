// Drives Chromium for the Go tests. Each line of input is a call, and gets a line of output.
import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";

const [web, executablePath, ...ownHosts] = process.argv.slice(2);
const require = createRequire(join(web, "package.json"));
const excluded = ["127.*.*.*", ...ownHosts].map((host) => `EXCLUDE ${host}`).join(", ");
const browser = await require("playwright-core").chromium.launch({
  executablePath,
  // Names under .test stand for pages that have rebound themselves to loopback. No other resolves.
  args: ["--disable-gpu", "--disable-quic", `--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, ${excluded}`],
});
const context = await browser.newContext({ viewport: { width: 1020, height: 680 }, ignoreHTTPSErrors: true });
const tabs = [];

const calls = {
  async open(url) {
    const page = await context.newPage();
    const tab = { page, errors: [], requests: new Set() };
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => tab.errors.push(`${error.stack}`));
    page.on("console", (message) => /Content Security Policy/.test(message.text()) && tab.errors.push(message.text()));
    page.on("request", (request) => tab.requests.add(new URL(request.url()).origin));
    await page.goto(url);
    return tabs.push(tab) - 1;
  },
  async close(i) {
    await tabs[i].page.close();
    return { errors: tabs[i].errors, origins: [...tabs[i].requests] };
  },
  eval: (i, expression) => tabs[i].page.evaluate(expression),
  // Unlike eval, this goes on through a reload.
  wait: (i, expression) => tabs[i].page.waitForFunction(expression, undefined, { polling: 50 }).then(() => {}),
  reload: (i) => tabs[i].page.reload().then(() => {}),
  click: (i, selector) => tabs[i].page.click(selector),
  fill: (i, selector, text) => tabs[i].page.fill(selector, text),
  select: (i, selector, value) => tabs[i].page.selectOption(selector, value),
  key: (i, way, key) => tabs[i].page.keyboard[way](key),
  screenshot: (i, path) => tabs[i].page.screenshot({ path }).then(() => {}),
  async devtools(i, method) {
    tabs[i].devtools ??= await tabs[i].page.context().newCDPSession(tabs[i].page);
    await tabs[i].devtools.send(method);
  },
  // Gives a tab the exports of a file of web/, as a global.
  async load(i, file, globalName) {
    const { outputFiles } = require("esbuild").buildSync({ entryPoints: [join(web, file)], bundle: true, write: false, globalName });
    await tabs[i].page.addScriptTag({ content: outputFiles[0].text });
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);
  const reply = await calls[name](...args).then(
    (value) => ({ value }),
    (error) => ({ error: `${error}` }),
  );
  console.log(JSON.stringify(reply));
}
await browser.close();
