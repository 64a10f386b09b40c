// Drives Chromium or Firefox for the Go tests. Each line of input is a call, and gets a line of output.
import { once } from "node:events";
import { createRequire } from "node:module";
import { createServer } from "node:net";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";

const [web, executablePath, ...ownHosts] = process.argv.slice(2);
const require = createRequire(join(web, "package.json"));

function chromium() {
  const excluded = ["127.*.*.*", ...ownHosts].map((host) => `EXCLUDE ${host}`).join(", ");
  return require("playwright-core").chromium.launch({
    executablePath,
    // Names under .test stand for pages that have rebound themselves to loopback. No other resolves.
    args: ["--disable-gpu", "--disable-quic", `--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, ${excluded}`],
  });
}

// Requests beyond loopback go to a proxy that hangs up, so that Firefox's own stay on this machine.
async function firefox() {
  const proxy = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1").unref();
  await once(proxy, "listening");
  const { address, port } = proxy.address();
  const network = {
    ...{ "proxy.type": 1, "proxy.http": address, "proxy.http_port": port, "proxy.ssl": address, "proxy.ssl_port": port },
    ...{ "proxy.failover_direct": false, "proxy.allow_bypass": false, "dns.disabled": true, "trr.mode": 5 },
    ...{ "captive-portal-service.enabled": false, "connectivity-service.enabled": false },
  };
  const firefoxUserPrefs = Object.fromEntries(Object.entries(network).map(([name, value]) => [`network.${name}`, value]));
  // No test in Firefox counts frames, and they are drawn in software.
  Object.assign(firefoxUserPrefs, { "layout.frame_rate": 20, "dom.ipc.processPrelaunch.enabled": false });
  return require("playwright-core").firefox.launch({ channel: "moz-firefox", executablePath, firefoxUserPrefs });
}

const browser = await (basename(executablePath).startsWith("firefox") ? firefox() : chromium());
const devices = {
  desktop: { viewport: { width: 1020, height: 680 } },
  phone: { viewport: { width: 375, height: 667 }, deviceScaleFactor: 2, isMobile: true, hasTouch: true },
};
const contexts = {};
const tabs = [];
// Among a page's errors, Firefox reports a socket that fails, and the style "body {}" that a screenshot adds.
const harmless = /^Firefox can.t establish a connection|^The connection to ws|sha256-YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT/;

const calls = {
  async open(url, device = "desktop") {
    contexts[device] ??= await browser.newContext({ ...devices[device], ignoreHTTPSErrors: true });
    const page = await contexts[device].newPage();
    const tab = { page, errors: [], requests: new Set(), loads: 0 };
    page.on("load", () => tab.loads++);
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => harmless.test(error.message) || tab.errors.push(`${error.stack}`));
    page.on("console", (message) => /Content Security Policy/.test(message.text()) && tab.errors.push(message.text()));
    // Only Firefox counts sockets among the requests.
    page.on("request", (request) => request.url().endsWith("/play") || tab.requests.add(new URL(request.url()).origin));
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
  loads: async (i) => tabs[i].loads,
  goto: (i, url) => tabs[i].page.goto(url).then(() => {}),
  back: (i) => tabs[i].page.goBack().then(() => {}),
  resize: (i, width, height) => tabs[i].page.setViewportSize({ width, height }),
  dblclick: (i, selector) => tabs[i].page.dblclick(selector),
  tap: (i, selector) => tabs[i].page.tap(selector),
  click: (i, selector) => tabs[i].page.click(selector),
  fill: (i, selector, text) => tabs[i].page.fill(selector, text),
  select: (i, selector, value) => tabs[i].page.selectOption(selector, value),
  key: (i, way, key) => tabs[i].page.keyboard[way](key),
  screenshot: (i, path, fullPage) => tabs[i].page.screenshot({ path, fullPage, caret: "initial" }).then(() => {}),
  async devtools(i, method, parameters) {
    tabs[i].devtools ??= await tabs[i].page.context().newCDPSession(tabs[i].page);
    await tabs[i].devtools.send(method, parameters);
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
