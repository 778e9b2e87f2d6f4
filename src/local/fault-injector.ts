import { inspect } from "node:util";
import { sumBy } from "../util/collections.js";
import { assertKnownKeys, validateEnum, validateNumber } from "../util/options.js";
import { createSeededRandom } from "./random.js";

/** The probability of each fault, from 0 (the default) to 1. */
export interface Faults {
  /** Messages of a standard queue that are delivered a second time, even after their delete. */
  duplicate?: number;
  /** Deliveries of a standard queue that return the newest message instead of the oldest. */
  reorder?: number;
  /** Requests rejected with `RequestThrottled`. */
  throttle?: number;
  /** Requests rejected with status 500. */
  serverError?: number;
  /** Batch entries that fail with `SenderFault: false` and take no effect. */
  failEntry?: number;
  /** Requests whose connection is closed without a response. Half of them are applied first. */
  drop?: number;
  /** Requests that never get a response. Half of them are applied first. */
  hang?: number;
  /** Limits all but `duplicate` and `reorder` to these actions, such as `"DeleteMessageBatch"`. */
  actions?: readonly string[];
}

const REQUEST_FAULTS = ["throttle", "serverError", "drop", "hang"] as const;
const FAULT_NAMES = [...REQUEST_FAULTS, "duplicate", "reorder", "failEntry"] as const;

export type RequestFault = (typeof REQUEST_FAULTS)[number];

/** Selects the requests, batch entries and deliveries that get a fault, using a seeded generator. */
export class FaultInjector {
  #faults: Faults = {};
  #requestRate = 0;
  readonly #random: () => number;
  readonly #knownActions: readonly string[];
  readonly #onFault: () => void;

  constructor(seed: number, knownActions: readonly string[], onFault: () => void) {
    this.#knownActions = knownActions;
    this.#onFault = onFault;
    this.#random = createSeededRandom(seed);
  }

  configure(rates: Faults | number): void {
    const faults = typeof rates === "object" ? rates : createFaultMix(validateNumber("faults", rates, 0, 1));
    assertKnownKeys("fault", faults, [...FAULT_NAMES, "actions"]);
    for (const name of FAULT_NAMES) validateNumber(`faults.${name}`, faults[name] ?? 0, 0, 1);
    const { actions = [] } = faults;
    if (!Array.isArray(actions)) throw new TypeError(`faults.actions must be an array, got ${inspect(actions)}`);
    for (const action of actions) validateEnum("faults.actions", action, this.#knownActions);
    this.#faults = structuredClone(faults);
    this.#requestRate = sumBy(REQUEST_FAULTS, (name) => faults[name] ?? 0);
  }

  pickRequestFault(action: string): RequestFault | undefined {
    if (!this.#sampleFault(this.#requestRate, action)) return undefined;
    let sample = this.#random() * this.#requestRate;
    return REQUEST_FAULTS.find((name) => {
      sample -= this.#faults[name] ?? 0;
      return sample < 0;
    });
  }

  /** Whether a dropped or hung request is applied although its response is lost. */
  shouldApplyRequest(): boolean {
    return this.#random() < 0.5;
  }

  /** `action` applies the `actions` filter; omit it for `duplicate` and `reorder`. */
  shouldInject(fault: "failEntry" | "duplicate" | "reorder", action?: string): boolean {
    return this.#sampleFault(this.#faults[fault] ?? 0, action);
  }

  #sampleFault(rate: number, action: string | undefined): boolean {
    if (rate === 0 || (action && this.#faults.actions?.includes(action) === false)) return false;
    if (this.#random() >= rate) return false;
    this.#onFault();
    return true;
  }
}

function createFaultMix(rate: number): Faults {
  return {
    throttle: rate * 0.35,
    serverError: rate * 0.35,
    drop: rate * 0.28,
    // Low, because each hung request blocks the client for a full request timeout.
    hang: rate * 0.02,
    duplicate: rate * 0.1,
    failEntry: rate * 0.1,
    reorder: rate * 0.5,
  };
}
