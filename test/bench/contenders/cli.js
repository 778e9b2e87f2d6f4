// Runs the CLI in this process, so that its CPU and memory are measured like any other contender's.
import { fileURLToPath } from "node:url";

const MAIN = new URL("../../../dist/cli/main.js", import.meta.url);
const HANDLER = fileURLToPath(new URL("./empty-handler.js", import.meta.url));

function runCli(...args) {
  process.argv = [process.execPath, fileURLToPath(MAIN), ...args.map(String)];
  return import(MAIN);
}

export default {
  send: ({ queueUrl, jobFile }) => runCli("send", queueUrl, jobFile),
  work({ queueUrl, load, tuning }) {
    const handler = tuning.command ? ["--", tuning.command] : ["--handler", HANDLER];
    return runCli("work", queueUrl, "--concurrency", load.concurrency, "--stop-after-jobs", load.count, ...handler);
  },
};
