// Writes the package: one module with no dependencies, and the declarations of what it exports.
// dist/mesh and dist/math are the whole of two more, tickmesh-mesh and tickmesh-math. An argument names another
// folder to write dist in.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";
import { minify } from "terser";
import ts from "typescript";
import { NAMES, shortNames, unhide } from "./names.mjs";

const root = import.meta.dirname;
const dist = join(process.argv[2] ?? root, "dist");
const source = (name) => join(root, `src/${name}.ts`);
/** The files that declare each package's exports. The first is its entry point. */
const client = ["index", "angle", "api", "error", "game"].map(source);
const mesh = ["mesh", "mesh/api"].map(source);
const math = [source("vector")];
// The mesh reaches into the client, so both get the same names, and it fits only the version that it was built with.
const names = shortNames([client[0], mesh[0], math[0]], [...client, ...mesh, ...math]);

async function bundle(entry) {
  const load = ({ path }) => ({ loader: "ts", contents: unhide(path, readFileSync(path, "utf8")) });
  const { outputFiles } = await build({
    ...names,
    entryPoints: [entry],
    bundle: true,
    write: false,
    minifySyntax: true,
    format: "esm",
    target: "es2022",
    tsconfigRaw: { compilerOptions: { useDefineForClassFields: false } },
    plugins: [{ name: "unhide", setup: (b) => b.onLoad({ filter: /\.ts$/ }, load) }],
  });
  const compress = {
    passes: 4,
    hoist_funs: true,
    keep_fargs: false,
    lhs_constants: false,
    pure_getters: true,
    unsafe: true,
    unsafe_arrows: true,
    unsafe_methods: true,
  };
  // Variables that take their names in the same order as properties compress better.
  const mangle = { nth_identifier: { get: (n) => NAMES[n] } };
  return (await minify(outputFiles[0].text, { module: true, ecma: 2020, compress, mangle })).code;
}

function declarations(fileName) {
  const { outputText, diagnostics } = ts.transpileDeclaration(ts.sys.readFile(fileName), { fileName });
  if (diagnostics.length > 0) {
    throw new Error(`${basename(fileName)}: ${ts.flattenDiagnosticMessageText(diagnostics[0].messageText, "\n")}`);
  }
  const text = outputText.replace(/^(import|export) .* from ".*";\n|^ +/gm, "").replaceAll("\n* ", " ");
  // A comment stays as it is, on a line of its own.
  const tight = (_, comment, sign) => (comment ? `\n/** ${comment.trim()} */\n` : sign);
  return text
    .replace(/\/\*\*(.*?)\*\/\n|\s*(=>|[:;,{}|=])\s*/gs, tight)
    .replace(/;(?=[}\n])/g, "")
    .replaceAll("export declare ", "export ");
}

async function write(dir, name, files, imports = "") {
  mkdirSync(dir);
  writeFileSync(join(dir, "index.js"), `/*! ${name}, Apache-2.0. */\n${await bundle(files[0])}`);
  writeFileSync(join(dir, "index.d.ts"), imports + files.map(declarations).join(""));
}

async function writeExtra(folder, files, imported, description) {
  const { version, license, type, sideEffects } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const name = `tickmesh-${folder}`;
  const manifest = {
    ...{ name, description, version, license, type, sideEffects },
    exports: { ".": { types: "./index.d.ts", default: "./index.js" } },
    peerDependencies: { tickmesh: version },
  };
  await write(join(dist, folder), name, files, `import type { ${imported} } from "tickmesh";\n`);
  writeFileSync(join(dist, folder, "package.json"), JSON.stringify(manifest, null, 2));
}

rmSync(dist, { recursive: true, force: true });
await write(dist, "tickmesh", client);
await writeExtra("mesh", mesh, "Client", "Direct links between team-mates for the tickmesh client, over WebRTC");
await writeExtra("math", math, "Vec", "The fixed-point arithmetic of tickmesh's Go package game, bit for bit");
