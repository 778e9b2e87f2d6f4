// Lets Node load src itself. Vitest's module runner reads every import through a getter, which slows the tests that
// make thousands of requests. Node's own type stripping does not support parameter properties.
import { globSync } from "node:fs";
import { registerHooks } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { build } from "esbuild";

const SOURCE_URL = new URL("../../src/", import.meta.url).href;

async function registerSourceHooks() {
  const directory = fileURLToPath(SOURCE_URL);
  const { outputFiles } = await build({
    absWorkingDir: directory,
    entryPoints: globSync("**/*.ts", { cwd: directory }),
    outdir: ".",
    target: "node26",
    sourcemap: "inline",
    sourcesContent: false,
    write: false,
  });
  const toTypeScriptPath = (path) => path.replace(/\.js$/, ".ts");
  const sources = new Map(outputFiles.map(({ path, text }) => [pathToFileURL(toTypeScriptPath(path)).href, text]));
  process.setSourceMapsEnabled(true);
  registerHooks({
    resolve(specifier, context, resolveNext) {
      const isSourceImport = sources.has(context.parentURL) && specifier.startsWith(".");
      return resolveNext(isSourceImport ? toTypeScriptPath(specifier) : specifier, context);
    },
    load: (url, context, loadNext) =>
      sources.has(url) ? { format: "module", source: sources.get(url), shortCircuit: true } : loadNext(url, context),
  });
}

// A setup file runs again for each test file of a worker.
globalThis.sourceHooksRegistered ??= registerSourceHooks();
await globalThis.sourceHooksRegistered;
