// Node 20 does not run TypeScript, so the tests are bundled first.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";

const here = import.meta.dirname;
const outfile = join(here, "../.test/all.test.mjs");
const tests = readdirSync(here).filter((name) => name.endsWith(".test.ts"));
buildSync({
  stdin: { contents: tests.map((name) => `import "./${name}";`).join(""), resolveDir: here },
  outfile,
  bundle: true,
  ignoreAnnotations: true, // the package has no side effects, but its tests do
  packages: "external",
  platform: "node",
  format: "esm",
  sourcemap: "inline",
});
const args = ["--enable-source-maps", "--test", ...process.argv.slice(2), outfile];
process.exit(spawnSync(process.execPath, args, { stdio: "inherit" }).status ?? 1);
