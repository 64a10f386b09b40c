// Plays in Chromium as play does in Go, with the same output.
import { createRequire } from "node:module";
import { join } from "node:path";

const [web, built, executablePath, page, ticket] = process.argv.slice(2);
const require = createRequire(join(web, "package.json"));
const browser = await require("playwright-core").chromium.launch({
  executablePath,
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--disable-features=WebRtcHideLocalIpsWithMdns,MediaRouter",
    `--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE ${new URL(page).hostname}`,
  ],
});
try {
  const tab = await browser.newPage();
  await tab.goto(page);
  // These are the packages' own files, whose internal names must fit each other.
  for (const [globalName, file] of Object.entries({ core: "dist/index.js", mesh: "dist/mesh/index.js" })) {
    const { outputFiles } = require("esbuild").buildSync({ entryPoints: [join(built, file)], bundle: true, write: false, globalName });
    await tab.addScriptTag({ content: outputFiles[0].text });
  }
  let stopped = false;
  process.stdin.on("end", () => (stopped = true)).resume();
  await tab.exposeFunction("report", (r) => console.log(JSON.stringify(r)) ?? stopped);
  await tab.evaluate(async ({ ticket, relay }) => {
    const r = { issued: 0, final: 0, lost: 0, moves: 0, ahead: 0 };
    const game = { init: () => ({ tick: 0 }), step: (state, step) => (state.tick = step.tick) };
    const onOutcome = ({ fate }) => r[fate === "final" ? "final" : "lost"]++;
    const client = await core.connect(ticket, { onOutcome, ...(relay && { game }) });
    const links = mesh.joinMesh(client);
    for (let n = 0, last = 0, stopping = false; !stopping || r.final + r.lost < r.issued; n++) {
      await new Promise((resolve) => setTimeout(resolve, 50));
      if (client.error) throw client.error;
      if (!stopping) {
        if (client.input({ data: Uint8Array.of(50, 0, 3 + (n % 3)) })) r.issued++;
        client.command(Uint8Array.of(9, 9));
        r.issued++;
      }
      const { seat, shown, desyncs, hashesChecked } = client.info();
      const sum = client.view().reduce((sum, e) => sum + (e.state.avatar && e.state.owner !== seat ? e.x + e.y : 0), 0);
      if (Math.abs(sum - last) > 1) r.moves++;
      last = sum;
      if (client.state()?.tick > shown) r.ahead++;
      stopping = await report({ ...r, ...links.info(), desyncs, hashes: hashesChecked });
    }
    await report({ ...r, ...links.info(), desyncs: client.info().desyncs, hashes: client.info().hashesChecked });
  }, { ticket: JSON.parse(ticket), relay: JSON.parse(ticket).match === "relay" });
} finally {
  await browser.close();
}
