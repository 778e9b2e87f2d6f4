import { globSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";

const root = join(import.meta.dirname, "..");
/** Matches a test file that replaces modules, timers or Node's networking, which would affect later files. */
const NEEDS_ISOLATION =
  /vi\.(mock|doMock|resetModules|useFakeTimers)\(|from "(@opentelemetry\/|msw|aws-sdk-client-mock|[^"]*nock)/;
/** Matches the path of a test file that runs on the virtual clock, and so is never idle. */
const IS_CPU_BOUND = /^test\/(aws|queue|tracker|ui|worker)\/(?!guards|large-bodies|resource-limits|signals|sqlite)/;

export const COMMON_OPTIONS = {
  // More workers than CPUs, because many tests are idle while they wait for a child process. A nested project does not
  // inherit this option from the root.
  maxWorkers: availableParallelism() + 2,
  setupFiles: ["test/support/offline.ts"],
  // Child processes inherit it, and start faster.
  env: { NODE_COMPILE_CACHE: join(root, "node_modules/.cache/node") },
  unstubEnvs: true,
  restoreMocks: true,
  fsModuleCache: true,
  hookTimeout: 60_000,
  testTimeout: 60_000,
};

const ISOLATED_OPTIONS = {
  ...COMMON_OPTIONS,
  setupFiles: [...COMMON_OPTIONS.setupFiles, "test/support/v8-flags.ts"],
  // Each process would parse these certificates at startup. Only the interop tests need them, for the npm registry.
  env: { ...COMMON_OPTIONS.env, NODE_EXTRA_CA_CERTS: "" },
};

/** Files share their worker process, so that modules are loaded and optimized once. */
const SHARED_OPTIONS = {
  ...ISOLATED_OPTIONS,
  isolate: false,
  setupFiles: [...ISOLATED_OPTIONS.setupFiles, "test/support/native-source.ts"],
  server: { deps: { external: [new RegExp(`^${RegExp.escape(join(root, "src/"))}`)] } },
};

/** Within a group, Vitest runs the projects in the order of their names. */
const PROJECT_OPTIONS = {
  isolated: ISOLATED_OPTIONS,
  "shared-io": SHARED_OPTIONS,
  // These run last, with one worker for each CPU: a further worker would only optimize the same code again.
  "shared-cpu": { ...SHARED_OPTIONS, maxWorkers: availableParallelism(), sequence: { groupOrder: 1 } },
};

function getProjectName(file) {
  if (NEEDS_ISOLATION.test(readFileSync(join(root, file), "utf8"))) return "isolated";
  return IS_CPU_BOUND.test(file) ? "shared-cpu" : "shared-io";
}

/** Splits the files that match `patterns` among the projects of `PROJECT_OPTIONS`. */
export function createProjects(patterns, options) {
  const files = globSync(patterns, { cwd: root, exclude: ["test/interop/**", "test/bench/**"] });
  return Object.entries(Object.groupBy(files, getProjectName)).map(([name, include]) => ({
    extends: false,
    root,
    test: { ...PROJECT_OPTIONS[name], ...options, name, include },
  }));
}
