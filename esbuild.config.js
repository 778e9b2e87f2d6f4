// Bundles src, and leaves dependencies external. Node opens all modules of an import graph concurrently, which is
// slow for 100 files, and fails under a low file descriptor limit.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, posix } from "node:path";
import { build, transform } from "esbuild";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const libraryFiles = Object.values(manifest.exports).flatMap((entry) => entry.import ?? []);
const commonOptions = { platform: "node", target: "node26", charset: "utf8" };

rmSync("dist", { recursive: true, force: true });
await Promise.all([buildTypes(), buildModules(), buildCommonJs()]);
addNodeChecks();

function buildModules() {
  // `isolated` starts this program from a chunk beside it.
  const childEntryPoint = { in: "src/handlers/isolated/child.ts", out: "sqs-crew-child" };
  return buildBundle([...[...libraryFiles, ...Object.values(manifest.bin)].map(toEntryPoint), childEntryPoint]);
}

/** esbuild splits only ES modules, so each chunk is converted afterwards. The entries then share one copy of the code. */
async function buildCommonJs() {
  const { outputFiles } = await buildBundle(libraryFiles.map(toEntryPoint), {
    write: false,
    outExtension: { ".js": ".cjs" },
  });
  for (const { path, text } of outputFiles) {
    const { code } = await transform(
      text
        .replaceAll("import.meta.url", 'require("node:url").pathToFileURL(__filename).href')
        // A bundler accepts a missing optional peer only if its `require` is directly inside a `try`.
        .replaceAll('await import("@aws-sdk/client-sqs")', 'require("@aws-sdk/client-sqs")'),
      {
        ...commonOptions,
        format: "cjs",
        // Jest does not support `import()` by default.
        supported: { "dynamic-import": false },
      },
    );
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, `"use strict";\n${code}`);
  }
}

/** npm only warns about `engines`, and a bundle loses it. So each entry first loads a module that checks the version. */
function addNodeChecks() {
  const major = Number(/\d+/.exec(manifest.engines.node));
  const message = `"sqs-crew needs Node ${major} or later, but this is Node " + process.versions.node + "."`;
  // Bun reports an older version of Node than it implements.
  const condition = `Number.parseInt(process.versions.node, 10) < ${major} && !process.versions.bun`;
  const addCheck = (entryFiles, checkFile, failure) => {
    writeFileSync(checkFile, `if (${condition}) {\n  const message = ${message};\n  ${failure}\n}\n`);
    for (const file of entryFiles) {
      const specifier = JSON.stringify(posix.relative(dirname(file), checkFile).replace(/^(?!\.)/, "./"));
      const statement = file.endsWith(".cjs") ? `require(${specifier});` : `import ${specifier};`;
      writeFileSync(file, readFileSync(file, "utf8").replace(/^(#!.*\n|"use strict";\n)?/, `$1${statement}\n`));
    }
  };
  const throwError = "throw Object.assign(new Error(message), { stack: message });";
  addCheck(libraryFiles, "dist/check-node.js", throwError);
  addCheck(
    libraryFiles.map((file) => file.replace(/js$/, "cjs")),
    "dist/check-node.cjs",
    throwError,
  );
  addCheck(Object.values(manifest.bin), "dist/cli/check-node.js", "console.error(message);\n  process.exit(1);");
}

/** TypeScript takes a declaration's format from its file name, so CommonJS needs copies. */
async function buildTypes() {
  const [code] = await once(spawn("tsc --emitDeclarationOnly", { shell: true, stdio: "inherit" }), "exit");
  if (code !== 0) throw new Error(`tsc exited with code ${code}`);
  for (const name of readdirSync("dist", { recursive: true }).filter((name) => name.endsWith(".d.ts"))) {
    const text = readFileSync(`dist/${name}`, "utf8").replace(/((?:from |import\()"\.[^"]*)\.js"/g, '$1.cjs"');
    writeFileSync(`dist/${name.replace(/ts$/, "cts")}`, text);
  }
}

function buildBundle(entryPoints, options) {
  const outputOptions = { outdir: "dist", bundle: true, splitting: true, packages: "external", format: "esm" };
  return build({ entryPoints, ...commonOptions, ...outputOptions, ...options });
}

function toEntryPoint(builtFile) {
  const out = builtFile.replace(/^(\.\/)?dist\/|\.js$/g, "");
  return { in: `src/${out}.ts`, out };
}
