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
