import { createRequire } from "node:module";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import * as library from "../../src/index.js";
import { getErrorMessage } from "../../src/util/text.js";

const sourceCopy = { ...library };
const commonJsCopy = createRequire(import.meta.url)("../../dist/index.cjs");

const CONSTRUCTOR_ARGUMENTS = {
  SqsError: ["no", { code: "Aborted" }],
  SendAllError: [0, []],
  PermanentError: ["no"],
  RetryAfter: [1],
  FatalError: ["no"],
  JobAborted: ["Timeout", "no"],
};
const CLASS_NAMES = Object.keys(CONSTRUCTOR_ARGUMENTS);

test.each(CLASS_NAMES)("a %s from another copy of the package is an instance of that class, and no other", (name) => {
  const error = new commonJsCopy[name](...CONSTRUCTOR_ARGUMENTS[name]);
  expect(commonJsCopy[name]).not.toBe(sourceCopy[name]);
  expect(CLASS_NAMES.filter((className) => error instanceof sourceCopy[className])).toEqual([name]);
  for (const nonInstance of [Object.assign(new Error(), { name }), name, null, undefined]) {
    expect(nonInstance instanceof sourceCopy[name]).toBe(false);
  }
});

test("an application's subclass matches only its own errors", () => {
  class BadVideo extends sourceCopy.PermanentError {}
  expect(new BadVideo()).toBeInstanceOf(BadVideo);
  expect(new BadVideo()).toBeInstanceOf(commonJsCopy.PermanentError);
  expect(new sourceCopy.PermanentError()).not.toBeInstanceOf(BadVideo);
});

test("an error from another realm is formatted as its message, without its stack", () => {
  expect(getErrorMessage(runInNewContext('new Error("no")'))).toBe("no");
});
