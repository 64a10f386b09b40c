// Writes the package: one module with no dependencies, and the declarations of what it exports.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { buildSync } from "esbuild";
import ts from "typescript";

const root = import.meta.dirname;
const dist = join(root, "dist");
rmSync(dist, { recursive: true, force: true });
mkdirSync(dist);

buildSync({
  entryPoints: [join(root, "src/index.ts")],
  outfile: join(dist, "index.js"),
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  banner: { js: "/*! tickmesh, Apache-2.0. Has parts of @bufbuild/protobuf, Apache-2.0 and BSD-3-Clause. */" },
});

for (const name of ["index", "api", "error", "game"]) {
  const fileName = join(root, `src/${name}.ts`);
  const { outputText, diagnostics } = ts.transpileDeclaration(ts.sys.readFile(fileName), { fileName });
  if (diagnostics.length > 0) {
    throw new Error(`${basename(fileName)}: ${ts.flattenDiagnosticMessageText(diagnostics[0].messageText, "\n")}`);
  }
  writeFileSync(join(dist, `${name}.d.ts`), outputText);
}
