import { getOtelApi, runInContext } from "../otel-globals.js";

const SPAN_KEY = Symbol.for("OpenTelemetry Context Key SPAN");
const SUPPRESS_TRACING_KEY = Symbol.for("OpenTelemetry SDK Context Key SUPPRESS_TRACING");

/**
 * Calls `dispatch` so that an instrumentation creates no root span for it. With `isUntraced`, it creates no child
 * span either.
 */
export function suppressRootSpan<T>(dispatch: () => T, isUntraced = false): T {
  const context = getOtelApi()?.context?.active();
  const parent = context?.getValue(SPAN_KEY) as { isRecording(): boolean } | undefined;
  if (!context || (!isUntraced && parent?.isRecording())) return dispatch();
  return runInContext(context.setValue(SUPPRESS_TRACING_KEY, true), dispatch);
}
