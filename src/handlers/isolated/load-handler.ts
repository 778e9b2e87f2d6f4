import { FatalError } from "../../job/errors.js";
import type { Handler } from "../../job/job.js";
import { validateHandler } from "../../job/validate-handler.js";
import { getErrorMessage } from "../../util/text.js";
import { formatLoadError } from "./load-error.js";

/** Imports the default export of `url`. `name` identifies the module in errors. */
export async function loadHandler(url: string, name = url): Promise<Handler> {
  const module = await import(url).catch((cause) => {
    throw new FatalError(`Cannot load ${name}: ${formatLoadError(url, cause)}`, { cause });
  });
  // TypeScript that was compiled to CommonJS has its default export one level down.
  const handler = module.default?.default ?? module.default;
  if (typeof handler !== "function") throw new FatalError(`${name} has no function as its default export.`);
  try {
    validateHandler(handler, `The default export of ${name}`);
  } catch (cause) {
    throw new FatalError(getErrorMessage(cause), { cause });
  }
  return handler;
}
