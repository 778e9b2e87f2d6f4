// OpenTelemetry's API is an optional peer, so it is not imported. All its copies share one global object.

export interface OtelContext {
  getValue(key: symbol): unknown;
  setValue(key: symbol, value: unknown): OtelContext;
}

interface OtelApi {
  context?: { active(): OtelContext; with<T>(context: OtelContext, action: () => T): T };
  propagation?: {
    fields(): string[];
    inject<T>(context: OtelContext, carrier: T, setter: { set(carrier: T, name: string, value: string): void }): void;
  };
}

const API_KEY = Symbol.for("opentelemetry.js.api.1");

/** The context in which the application sent an entry through `sdkClient`. A copy of a received message has none. */
export const SENDER_CONTEXT = Symbol("sender context");

export function getOtelApi(): OtelApi | undefined {
  return (globalThis as { [API_KEY]?: OtelApi })[API_KEY];
}

export function runInContext<T>(context: OtelContext, action: () => T): T {
  const manager = getOtelApi()?.context;
  return manager ? manager.with(context, action) : action();
}
