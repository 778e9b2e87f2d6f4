import { useEffect, useState } from "preact/hooks";

export type Route = { view: "queues" | "workers" | "job-sets"; name?: string; key?: string };

export const QUEUES_LINK = "#/";
export const JOB_SETS_LINK = "#/job-sets";
export const WORKERS_LINK = "#/workers";

/** The question to ask before leaving the current view. */
let exitQuestion: string | undefined;

export function getQueueLink(queue: string): string {
  return `#/queues/${encodeURIComponent(queue)}`;
}

export function getJobSetLink(name: string, key?: string): string {
  // A message's attribute can hold a lone surrogate, for which `encodeURIComponent` throws.
  const segments = (key === undefined ? [name] : [name, key]).map((text) => encodeURIComponent(text.toWellFormed()));
  return [JOB_SETS_LINK, ...segments].join("/");
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const onHashChange = ({ oldURL }: HashChangeEvent): void => {
      if (exitQuestion === undefined || confirm(exitQuestion)) setHash(location.hash);
      else history.pushState(null, "", oldURL);
    };
    addEventListener("hashchange", onHashChange);
    return () => removeEventListener("hashchange", onHashChange);
  }, []);
  const [, view = "queues", name, key] = /^#\/(queues|workers|job-sets)(?:\/([^/]+))?(?:\/(.+))?$/.exec(hash) ?? [];
  return { view: view as Route["view"], name: name && decodeName(name), key: key && decodeName(key) };
}

/** While `question` is set, Back, a reload and closing the tab each need confirmation. */
export function useExitConfirmation(question: string | undefined): void {
  useEffect(() => {
    if (question === undefined) return;
    const onBeforeUnload = (event: Event): void => event.preventDefault();
    exitQuestion = question;
    addEventListener("beforeunload", onBeforeUnload);
    return () => {
      exitQuestion = undefined;
      removeEventListener("beforeunload", onBeforeUnload);
    };
  }, [question]);
}

function decodeName(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
