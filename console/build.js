// Bundles the console into the directory that is given, with the licences of the packages in it.

import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const outdir = process.argv[2] ?? "../build/console";

const { metafile } = await build({
  entryPoints: [
    { in: "src/main.tsx", out: "app" },
    { in: "src/styles/all.css", out: "app" },
  ],
  outdir,
  bundle: true,
  minify: true,
  target: ["es2022", "chrome117", "firefox124", "safari17.4"],
  legalComments: "none",
  metafile: true,
  logLevel: "warning",
});
cpSync("static", outdir, { recursive: true });

const packageOf = (path) => path.match(/^node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [];
const licences = [...new Set(Object.keys(metafile.inputs).flatMap(packageOf))].sort().map((directory) => {
  const { name, version } = JSON.parse(readFileSync(`${directory}/package.json`, "utf8"));
  return `==== ${name} ${version} ====\n\n${readFileSync(`${directory}/LICENSE`, "utf8").trim()}\n`;
});
writeFileSync(`${outdir}/licences.txt`, ["dsec's console holds these packages.\n", ...licences].join("\n"));
