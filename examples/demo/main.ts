// Processes a set of video jobs with a fleet of processes, on a local server. Run it with: npm run demo [-- [--ui] [JOBS]]
import { isUiMode } from "./arguments.ts";

await import(isUiMode ? "./in-browser.ts" : "./in-terminal.ts");
