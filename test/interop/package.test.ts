// Tests the package as users install it: in an empty directory, without this repository's node_modules.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cp, mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { build } from "esbuild";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { startLocalSqs } from "../../src/local/index.js";
import { launchChromium } from "./browser.js";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const PROGRAMS = fileURLToPath(new URL("./package-fixtures", import.meta.url));
const COMMONJS_PROGRAMS = fileURLToPath(new URL("./package-commonjs", import.meta.url));
const APPLICATION = fileURLToPath(new URL("./package-application", import.meta.url));
const INSTALL = ["install", "--prefer-offline", "--no-audit", "--no-fund"];
const INSTALL_MS = 600_000;

// Without this, child processes inherit this repository's npm prefix and node_modules/.bin from `npm run`.
const PATH = process.env.PATH.replace(/[^:]*node_modules\/\.bin:/g, "");
const { npm_config_local_prefix, ...inheritedEnv } = process.env;

async function runProgram(cwd, program, args, env = {}) {
  const options = { cwd, timeout: program === "npm" ? INSTALL_MS : 120_000, env: { ...inheritedEnv, PATH, ...env } };
  const { stdout } = await promisify(execFile)(program, args, options).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout.trim();
}

let tempDirectory = "";
let repository = "";
beforeAll(async () => {
  tempDirectory = await mkdtemp(join(tmpdir(), "sqs-crew-package-"));
  // Use a copy, so that uncommitted changes are tested and no build rewrites dist/ during other tests.
  repository = join(tempDirectory, "repository");
  const listGitFiles = (...flags) =>
    runProgram(ROOT, "git", ["ls-files", "-z", ...flags]).then((names) => names.split("\0"));
  const deletedFiles = await listGitFiles("--deleted");
  const files = (await listGitFiles("--cached", "--others", "--exclude-standard")).filter(
    (name) => name && !deletedFiles.includes(name),
  );
  for (const name of files) await cp(join(ROOT, name), join(repository, name));
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgSign=false"];
  for (const args of [["init"], ["add", "."], [...identity, "commit", "--no-verify", "-m", "Snapshot"]]) {
    await runProgram(repository, "git", args);
  }
});
afterAll(() => rm(tempDirectory, { recursive: true, force: true }));

const { packages } = JSON.parse(await readFile(join(ROOT, "package-lock.json"), "utf8"));
const getLockedSpec = (name) => `${name}@${packages[`node_modules/${name}`].version}`;
const getToolPath = (name) => join(ROOT, "node_modules/.bin", name);

async function packTarball() {
  await runProgram(repository, "npm", ["ci", ...INSTALL.slice(1), "--ignore-scripts"]);
  return join(repository, (await runProgram(repository, "npm", ["pack", "--silent"])).split("\n").at(-1));
}

let tarballPromise: Promise<string> | undefined;
const SOURCES = {
  tarball: () => (tarballPromise ??= packTarball()),
  "git URL": async () => `git+${pathToFileURL(repository)}`,
};

describe.each(Object.keys(SOURCES))("installed from a %s", (source) => {
  let appDirectory = "";
  beforeAll(async () => {
    appDirectory = join(tempDirectory, source);
    await mkdir(appDirectory);
    await writeFile(join(appDirectory, "package.json"), JSON.stringify({ private: true, type: "module" }));
    await runProgram(appDirectory, "npm", [...INSTALL, "--engine-strict", await SOURCES[source]()]);
    await cp(PROGRAMS, appDirectory, { recursive: true });
  }, INSTALL_MS);

  test("it runs a producer, a worker and npx sqs-crew flush", async () => {
    const local = await startLocalSqs();
    onTestFinished(() => local.close());
    const env = { AWS_ENDPOINT_URL: local.endpoint };
    await runProgram(appDirectory, "node", ["producer.js"], env);
    expect(await runProgram(appDirectory, "node", ["worker.js"], env)).toBe("1\n2\n3");
    const flushOutput = await runProgram(
      appDirectory,
      "npx",
      ["--no", "sqs-crew", "flush", "videos", "--yes", "--json"],
      env,
    );
    expect(JSON.parse(flushOutput)).toMatchObject({ deleted: 2, remaining: 0 });
    expect(local.counts()).toMatchObject({ sent: 5, deleted: 5 });
  });

  test("it serves the web page", async () => {
    const ui = spawn(join(appDirectory, "node_modules/.bin/sqs-crew"), ["ui"], { cwd: appDirectory });
    onTestFinished(() => void ui.kill());
    const [url] = await once(createInterface(ui.stdout), "line");
    const browser = await launchChromium();
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    await page.goto(`${url}#/workers`);
    expect(await page.locator(".empty h3").textContent()).toBe("No workers are being watched");
  });

  test("importing it loads only the libraries that every request needs", async () => {
    const loadedPackages = await runProgram(appDirectory, "node", [
      "--import",
      "./log-packages.js",
      "--eval",
      'import("sqs-crew")',
    ]);
    expect([...new Set(loadedPackages.split("\n"))].sort()).toEqual(["aws4", "denque", "sqs-crew", "undici"]);
  });

  test.each([{}, { HTTPS_PROXY: "http://127.0.0.1:1" }])(
    "importing it and sending add no global, such as a dispatcher for fetch, with %j",
    async (env) => {
      expect(await runProgram(appDirectory, "node", ["globals.js"], env)).toBe("[]");
    },
  );

  test("the types of every entry point resolve, and the examples pass a strict check", {
    timeout: INSTALL_MS,
  }, async () => {
    const install = (...names) => runProgram(appDirectory, "npm", [...INSTALL, ...names.map(getLockedSpec)]);
    const strict = ["--strict", "--noUncheckedIndexedAccess", "--exactOptionalPropertyTypes"];
    const target = ["--module", "nodenext", "--target", "es2025", "--lib", "es2025", "--types", "node"];
    const checkTypes = (...args) =>
      runProgram(appDirectory, getToolPath("tsc"), ["--noEmit", ...strict, ...target, ...args]);

    await install("@types/node", "@opentelemetry/api");
    expect(await checkTypes("types.ts")).toBe("");

    await install("nock", "msw", "aws-sdk-client-mock", "@aws-sdk/client-sqs");
    const nestPackages = ["@nestjs/common", "@nestjs/core", "reflect-metadata", "rxjs"];
    const otelPackages = ["sdk-trace", "core", "context-async-hooks"].map((name) => `@opentelemetry/${name}`);
    await install("zod", "log-update", ...otelPackages, "@aws-sdk/client-s3", ...nestPackages);
    await cp(join(repository, "examples"), join(appDirectory, "examples"), { recursive: true });
    // This package's declarations were checked above. --skipLibCheck excludes those of third-party libraries.
    await writeFile(join(appDirectory, "examples.json"), JSON.stringify({ include: ["examples"] }));
    const exampleOptions = ["--lib", "es2026", "--skipLibCheck", "--allowImportingTsExtensions"];
    expect(await checkTypes(...exampleOptions, "--project", "examples.json")).toBe("");
  });
});

test("publint and attw report no problems", { timeout: INSTALL_MS }, async () => {
  const tarball = await SOURCES.tarball();
  expect(await runProgram(tempDirectory, getToolPath("publint"), ["run", tarball, "--strict"])).toContain("All good");
  expect(await runProgram(tempDirectory, getToolPath("attw"), [tarball, "--no-definitely-typed"])).toContain(
    "No problems found",
  );
});

test("a project that uses vitest, nock, pino and OpenTelemetry passes its tests", { timeout: INSTALL_MS }, async () => {
  const appDirectory = join(tempDirectory, "application");
  await cp(APPLICATION, appDirectory, { recursive: true });
  await writeFile(join(appDirectory, "package.json"), JSON.stringify({ private: true, type: "module" }));
  // biome-ignore format: one list
  const otelPackages = ["api", "context-async-hooks", "core", "instrumentation", "instrumentation-undici", "sdk-metrics", "sdk-trace"];
  const tools = ["vitest", "nock", "pino", ...otelPackages.map((name) => `@opentelemetry/${name}`)];
  await runProgram(appDirectory, "npm", [...INSTALL, await SOURCES.tarball(), ...tools.map(getLockedSpec)]);
  const vitest = join(appDirectory, "node_modules/.bin/vitest");
  await runProgram(appDirectory, vitest, ["run", "--reporter=default", "--reporter=json", "--outputFile=report.json"]);
  const report = JSON.parse(await readFile(join(appDirectory, "report.json"), "utf8"));
  expect(report).toMatchObject({ numPassedTests: 7, numFailedTests: 0 });
});

describe("in a CommonJS project", () => {
  const EXPECTED_RESULT = { bodies: [1, 2, 3], command: "4", query: 5, metrics: true, missing: true };
  const PEERS = ["@types/node", "@opentelemetry/api", "@aws-sdk/client-s3", "@aws-sdk/client-dynamodb"];
  const SUPPORTED_UNDICI_VERSIONS = ["7.0.0", "8.14.1"];
  const UNSUPPORTED_UNDICI_VERSIONS = ["5.29.0", "6.0.0", "6.29.2"];
  const UNDICI_VERSIONS = [...SUPPORTED_UNDICI_VERSIONS, ...UNSUPPORTED_UNDICI_VERSIONS];
  let appDirectory = "";
  const runForJson = async (cwd, program, ...args) => JSON.parse(await runProgram(cwd, program, args));

  beforeAll(async () => {
    appDirectory = join(tempDirectory, "commonjs");
    await cp(COMMONJS_PROGRAMS, appDirectory, { recursive: true });
    await writeFile(join(appDirectory, "package.json"), JSON.stringify({ private: true }));
    const undiciAliases = UNDICI_VERSIONS.map((version) => `undici-${version}@npm:undici@${version}`);
    const tools = ["typescript@5.9", "bun@1.5.0", ...undiciAliases];
    await runProgram(appDirectory, "npm", [...INSTALL, await SOURCES.tarball(), ...PEERS.map(getLockedSpec), ...tools]);
  }, INSTALL_MS);

  test("every entry has the same exports by require and by import, and errors pass between the copies", async () => {
    expect(await runProgram(appDirectory, "node", ["both-copies.js"])).toBe("ok");
  });

  // TypeScript 5, because later versions removed the legacy module resolution that `commonjs` implies.
  test.each(["commonjs", "node16"])("TypeScript compiles a program with module %s, and it runs", async (module) => {
    const flags = ["--module", module, "--target", "es2022", "--strict", "--types", "node", "--outDir", module];
    expect(await runProgram(appDirectory, "node", ["node_modules/typescript/bin/tsc", ...flags, "program.ts"])).toBe(
      "",
    );
    // Without --no-require-module, Node could mask a broken CommonJS build by loading the ES module.
    expect(await runForJson(appDirectory, "node", "--no-require-module", `${module}/program.js`)).toEqual({
      ...EXPECTED_RESULT,
      isolated: "ran",
    });
  });

  test("Jest runs it with no configuration, under real and fake timers", async () => {
    expect(await runForJson(appDirectory, getToolPath("jest"), "--json", "--testTimeout=20000")).toMatchObject({
      numPassedTests: 5,
      numFailedTests: 0,
    });
  });

  describe.each(["cjs", "esm"])("an esbuild bundle in the format %s", (format) => {
    // The banner from docs/integration.md.
    const js = 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);';
    const buildBundle = async (outfile, options) => {
      const banner = format === "esm" ? { js } : {};
      const settings = { bundle: true, platform: "node", minify: true, format, banner, outfile, ...options };
      expect((await build({ entryPoints: [join(appDirectory, "program.ts")], ...settings })).warnings).toEqual([]);
      return outfile;
    };
    const name = format === "esm" ? "bundle.mjs" : "bundle.cjs";

    test("runs with no node_modules, where isolated is one fatal error", async () => {
      const file = await buildBundle(join(tempDirectory, "bundles", name));
      expect(await runForJson(tempDirectory, "node", file)).toEqual({
        ...EXPECTED_RESULT,
        isolated: expect.stringMatching(/^FatalError after 1 start: isolated cannot run from a bundle.*--external/),
      });
    });

    test("runs isolated when sqs-crew is external", async () => {
      const file = await buildBundle(join(appDirectory, name), { external: ["sqs-crew"] });
      expect(await runForJson(appDirectory, "node", file)).toEqual({ ...EXPECTED_RESULT, isolated: "ran" });
    });
  });

  test("the CommonJS build is bundled without the optional peer of sdkClient", async () => {
    const stdin = { contents: 'require("sqs-crew");', resolveDir: appDirectory };
    expect((await build({ stdin, bundle: true, platform: "node", write: false })).warnings).toEqual([]);
  });

  test("Bun runs it", async () => {
    const bun = join(appDirectory, "node_modules/.bin/bun");
    expect(await runForJson(appDirectory, bun, "--no-install", "program.ts")).toEqual({
      ...EXPECTED_RESULT,
      isolated: "ran",
    });
  });

  test.each(SUPPORTED_UNDICI_VERSIONS)("a dispatcher from undici %s works", async (version) => {
    expect(await runProgram(appDirectory, "node", ["dispatcher.js", `undici-${version}`])).toBe("ok");
  });

  test.each(UNSUPPORTED_UNDICI_VERSIONS)("new Sqs rejects a dispatcher from undici %s", async (version) => {
    expect(await runProgram(appDirectory, "node", ["dispatcher.js", `undici-${version}`, "--expect-rejection"])).toBe(
      "ok",
    );
  });
});
