import { defineConfig } from "vitest/config";
import { COMMON_OPTIONS } from "./test/vitest.shared.js";

export default defineConfig({
  test: {
    silent: "passed-only",
    projects: [
      "test/vitest.main.config.js",
      "test/vitest.realistic.config.js",
      { test: { ...COMMON_OPTIONS, name: "interop", include: ["test/interop/**/*.test.ts"], testTimeout: 180_000 } },
    ],
  },
});
