// Writes internal/observe/pages/dist, which is committed and embedded in the binary. The same sources give the same bytes.
import { buildSync } from "esbuild";

for (const page of ["inspector", "playground"]) {
  buildSync({
    absWorkingDir: import.meta.dirname,
    entryPoints: {
      index: `${page}/index.html`,
      main: `${page}/main.ts`,
      style: `${page}/style.css`,
      icon: "shared/icon.svg",
    },
    outdir: `../../internal/observe/pages/dist/${page}`,
    loader: { ".html": "copy", ".svg": "copy" },
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2022",
  });
}

// The whole client as one file, which `tickmesh new` copies into a project.
buildSync({
  absWorkingDir: import.meta.dirname,
  entryPoints: ["../src/index.ts"],
  outfile: "../../internal/observe/pages/dist/tickmesh.js",
  banner: { js: "/*! tickmesh, Apache-2.0. */" },
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
});
