import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { ServerConfig } from "../protocol.js";
import { ActionProvider } from "./actions/action-provider.js";
import { Icon } from "./components/icon.js";
import { Fallback } from "./components/states.js";
import { useQuery } from "./hooks.js";
import { JobSetPage } from "./job-sets/job-set.js";
import { JobSetsPage } from "./job-sets/list.js";
import { OverviewPage } from "./queues/overview.js";
import { QueuePage } from "./queues/queue.js";
import { getJobSetLink, JOB_SETS_LINK, QUEUES_LINK, type Route, useRoute, WORKERS_LINK } from "./route.js";
import { WorkersPage } from "./workers/workers.js";

const VIEWS = {
  queues: { label: "Queues", link: QUEUES_LINK },
  "job-sets": { label: "Job sets", link: JOB_SETS_LINK },
  workers: { label: "Workers", link: WORKERS_LINK },
};

export function App(): JSX.Element {
  const route = useRoute();
  const { data: config, error, refresh } = useQuery("getConfig", {});
  const title = route.name ?? VIEWS[route.view].label;
  const mainRef = useRef<HTMLElement>(null);
  useEffect(() => {
    document.title = `${title} · sqs-crew`;
    // The focused link was unmounted with the previous view.
    mainRef.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [title]);

  return (
    <>
      <header class="navbar">
        <a class="brand" href={QUEUES_LINK} aria-label="sqs-crew">
          <img src="icon.svg" alt="" width="24" height="24" />
          <span>sqs-crew</span>
        </a>
        <nav aria-label="Views">
          {Object.entries(VIEWS).map(([view, { label, link }]) => (
            <a key={view} href={link} aria-current={route.view === view && "page"}>
              {label}
            </a>
          ))}
        </nav>
        {config?.isReadOnly && (
          <span class="badge warning">
            <Icon name="lock" />
            Read-only
          </span>
        )}
        {config && (
          <span class="endpoint">
            <b>{config.region}</b> <span>{config.host}</span>
          </span>
        )}
      </header>
      <main ref={mainRef} tabIndex={-1}>
        {config && <View route={route} config={config} />}
        {!config && <Fallback errorTitle="Cannot start" error={error} onRetry={refresh} />}
      </main>
    </>
  );
}

function View({ route: { view, name, key }, config }: { route: Route; config: ServerConfig }): JSX.Element {
  if (view === "workers") return <WorkersPage config={config} />;
  if (name === undefined) return view === "queues" ? <OverviewPage config={config} /> : <JobSetsPage config={config} />;
  if (view === "queues") return <QueuePage key={name} name={name} config={config} />;
  return (
    <ActionProvider key={getJobSetLink(name, key)} config={config}>
      <JobSetPage name={name} initialKey={key} />
    </ActionProvider>
  );
}
