import type { JSX } from "preact";
import { getQueueLink } from "../route.js";

const MAX_LINKS = 5;

export function QueueLinks({ names }: { names: string[] }): JSX.Element {
  return (
    <>
      {names.slice(0, MAX_LINKS).map((name, index) => [
        index > 0 && ", ",
        <a key={name} href={getQueueLink(name)}>
          {name}
        </a>,
      ])}
      {names.length > MAX_LINKS && " and others"}
    </>
  );
}
