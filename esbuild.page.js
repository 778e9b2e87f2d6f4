// Bundles the web page and its dependencies into dist/page.
import { readFileSync } from "node:fs";
import { build } from "esbuild";

const LICENSE_FILES = { preact: "LICENSE", uplot: "LICENSE", "jsonc-parser": "LICENSE.md" };

const readLicenseComment = (name) =>
  `/*! ${name}\n\n${readFileSync(`node_modules/${name}/${LICENSE_FILES[name]}`, "utf8").trim()}\n*/`;

await build({
  entryPoints: { page: "src/ui/page/main.tsx", index: "src/ui/page/index.html", icon: "src/ui/page/icon.svg" },
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: "dist/page",
  bundle: true,
  minify: true,
  format: "esm",
  mainFields: ["module", "main"],
  target: ["chrome123", "firefox121", "safari17.5"],
  banner: { js: Object.keys(LICENSE_FILES).map(readLicenseComment).join("\n"), css: readLicenseComment("uplot") },
});
