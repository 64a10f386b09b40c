// Writes the package: one module with no dependencies, and the declarations of what it exports.
// dist/mesh is the whole of a second one, tickmesh-mesh.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { buildSync } from "esbuild";
import ts from "typescript";

const root = import.meta.dirname;
const dist = join(root, "dist");
rmSync(dist, { recursive: true, force: true });
mkdirSync(join(dist, "mesh"), { recursive: true });

function bundle(name, outfile, banner) {
  const entryPoints = [join(root, `src/${name}.ts`)];
  buildSync({
    entryPoints,
    outfile,
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2022",
    banner: { js: banner },
  });
}

function declarations(name) {
  const fileName = join(root, `src/${name}.ts`);
  const { outputText, diagnostics } = ts.transpileDeclaration(ts.sys.readFile(fileName), { fileName });
  if (diagnostics.length > 0) {
    throw new Error(`${basename(fileName)}: ${ts.flattenDiagnosticMessageText(diagnostics[0].messageText, "\n")}`);
  }
  return outputText;
}

const notice = "/*! tickmesh, Apache-2.0. Has parts of @bufbuild/protobuf, Apache-2.0 and BSD-3-Clause. */";
bundle("index", join(dist, "index.js"), notice);
for (const name of ["index", "angle", "api", "error", "game", "vector"])
  writeFileSync(join(dist, `${name}.d.ts`), declarations(name));

// The mesh reaches into the client, so it fits only the version that it was built with.
const { version, license, type, sideEffects } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const manifest = {
  name: "tickmesh-mesh",
  description: "Direct links between team-mates for the tickmesh client, over WebRTC",
  ...{ version, license, type, sideEffects },
  exports: { ".": { types: "./index.d.ts", default: "./index.js" } },
  peerDependencies: { tickmesh: version },
};
bundle("mesh", join(dist, "mesh/index.js"), "/*! tickmesh-mesh, Apache-2.0. */");
const meshIndex = declarations("mesh").replace('"./api.js"', '"tickmesh"').replaceAll('"./mesh/', '"./');
writeFileSync(join(dist, "mesh/index.d.ts"), meshIndex);
writeFileSync(join(dist, "mesh/api.d.ts"), declarations("mesh/api"));
writeFileSync(join(dist, "mesh/package.json"), JSON.stringify(manifest, null, 2));
