import { types } from "node:util";
import { createOptionError } from "./options.js";
import { redactError, redactSecrets } from "./redact.js";
import { getErrorMessage, logWarning } from "./text.js";

/** A logger with pino's argument order. The error, if there is one, is `fields.err`. */
export interface Logger {
  debug(fields: object, message: string): unknown;
  info(fields: object, message: string): unknown;
  warn(fields: object, message: string): unknown;
  error(fields: object, message: string): unknown;
  /** If it returns false for "debug", nothing is prepared or logged for a job that succeeds. */
  isLevelEnabled?(level: string): boolean;
}

const LEVELS = ["debug", "info", "warn", "error"] as const;
export type LogLevel = (typeof LEVELS)[number];

export interface LogFields {
  readonly [name: string]: unknown;
  readonly err?: unknown;
}

/** Writes redacted entries to the application's logger. Without one, it writes warnings and errors to standard error. */
export class Log {
  constructor(private readonly logger?: Logger) {}

  get hasLogger(): boolean {
    return this.logger !== undefined;
  }

  get isDebugEnabled(): boolean {
    return this.logger !== undefined && this.logger.isLevelEnabled?.("debug") !== false;
  }

  /** Validates the option `logger`, and returns this log if the option is not set. */
  withLogger(logger: Logger | undefined): Log {
    if (logger === undefined) return this;
    if (LEVELS.every((level) => typeof logger?.[level] === "function")) return new Log(logger);
    throw createOptionError({ option: "logger", rule: `must have the methods ${LEVELS.join(", ")}` }, TypeError);
  }

  /** It never throws, because its callers are settling messages. */
  write(level: LogLevel, message: string, fields: LogFields = {}): void {
    const text = redactSecrets(message);
    if (!this.logger) {
      if (level === "warn" || level === "error") logWarning(text);
      return;
    }
    const onError = (error: unknown): void => logWarning(`${text} (not logged: ${getErrorMessage(error)})`);
    try {
      const redactedFields = fields.err === undefined ? fields : { ...fields, err: redactError(fields.err) };
      const result = this.logger[level](redactedFields, text);
      if (types.isPromise(result)) result.catch(onError);
    } catch (error) {
      onError(error);
    }
  }
}

export type LogWriter = Pick<Log, "write">;

export const STDERR_LOG: Log = new Log();
