// Tests run much code for a short time, and discard their objects. V8's defaults then spend more time on compiling
// and recompiling than the optimized code saves. Unlike `execArgv`, these flags do not reach child processes.
import { setFlagsFromString } from "node:v8";
import { beforeAll } from "vitest";

// After the first file's imports, because a change of flags invalidates V8's code caches.
beforeAll(() => {
  setFlagsFromString("--no-turbofan --no-maglev-inlining --no-maglev-function-context-specialization");
  setFlagsFromString("--retain-maps-for-n-gc=1000 --no-flush-bytecode");
});
