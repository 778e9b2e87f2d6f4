// Components for the loading, empty and error states.

import type { JSX, RenderableProps } from "preact";
import { formatRoundedDuration } from "../../../util/format.js";
import { type QueryState, useCurrentTimeMs } from "../hooks.js";
import { Button } from "./button.js";
import { Icon, type IconName } from "./icon.js";
import { Text } from "./text.js";

const SKELETON_ROW_COUNT = 4;

function Skeleton(): JSX.Element {
  return (
    <div class="card skeleton" role="status" aria-label="Loading">
      {Array.from({ length: SKELETON_ROW_COUNT }, (_, index) => (
        <div key={index}>
          <i />
          <i />
          <i />
        </div>
      ))}
    </div>
  );
}

export function EmptyState(props: RenderableProps<{ icon: IconName; title: string }>): JSX.Element {
  return (
    <div class="empty">
      <span class="empty-icon">
        <Icon name={props.icon} />
      </span>
      <h3>{props.title}</h3>
      {props.children}
    </div>
  );
}

/** Renders in place of a view that has no data: `error` if there is one, and otherwise a skeleton. */
export function Fallback(props: { errorTitle: string; error?: Error; onRetry?(): void }): JSX.Element {
  const { errorTitle, error, onRetry } = props;
  if (!error) return <Skeleton />;
  return (
    <div class="card" role="alert">
      <EmptyState icon="alert" title={errorTitle}>
        <Text as="p" value={error.message} />
        {onRetry && <Button label="Try again" onClick={onRetry} />}
      </EmptyState>
    </div>
  );
}

type CalloutProps = RenderableProps<{ severity: "error" | "warning"; text?: string }>;

export function Callout({ severity, text, children }: CalloutProps): JSX.Element {
  return (
    <div class={`callout ${severity}`} role={severity === "error" ? "alert" : "note"}>
      <Icon name="alert" />
      <div>{text ? <Text value={text} /> : children}</div>
    </div>
  );
}

/** `data` stays rendered during an outage, so it must be marked as stale. */
export function StaleWarning({ query }: { query: QueryState<unknown> }): JSX.Element | null {
  const { receivedAtMs, error, isSlow } = query;
  if (receivedAtMs === undefined || !(error || isSlow)) return null;
  return (
    <Callout severity={error ? "error" : "warning"}>
      <b>
        These values are <Age sinceMs={receivedAtMs} /> old.
      </b>{" "}
      <Text value={error?.message ?? "The request for new ones has had no response yet."} />
    </Callout>
  );
}

function Age({ sinceMs }: { sinceMs: number }): JSX.Element {
  return <span aria-live="off">{formatRoundedDuration(useCurrentTimeMs() - sinceMs)}</span>;
}

export function ConnectionStatus({ query: { data, error, isSlow } }: { query: QueryState<unknown> }): JSX.Element {
  if (error) return <span class="connection-status error">Retrying</span>;
  if (isSlow) return <span class="connection-status warning">Waiting for a response</span>;
  return data ? <span class="connection-status success">Live</span> : <span class="connection-status">Loading</span>;
}
