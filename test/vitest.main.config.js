import { createProjects } from "./vitest.shared.js";

export default { test: { name: "main", projects: createProjects(["test/**/*.test.ts"]) } };
