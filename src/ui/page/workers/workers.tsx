import type { JSX } from "preact";
import { sumBy } from "../../../util/collections.js";
import { formatCount, formatNumber } from "../../../util/format.js";
import type { RegisteredWorkerView } from "../../job-sets/protocol.js";
import type { ServerConfig } from "../../protocol.js";
import { ConnectionStatus, EmptyState, Fallback, StaleWarning } from "../components/states.js";
import { useQuery } from "../hooks.js";
import { HealthPortWorker } from "./health-port-worker.js";
import { RegisteredWorkers } from "./registered-workers.js";

const REGISTRY_REFRESH_MS = 2000;
const HEALTH_PORT_REFRESH_MS = 1000;

export function WorkersPage({ config: { trackerUrl, workerCount } }: { config: ServerConfig }): JSX.Element {
  const registryQuery = useQuery(
    "listRegisteredWorkers",
    {},
    { getRefreshMs: () => (trackerUrl ? REGISTRY_REFRESH_MS : undefined) },
  );
  const portQuery = useQuery(
    "listWorkers",
    {},
    { getRefreshMs: () => (workerCount > 0 ? HEALTH_PORT_REFRESH_MS : undefined) },
  );
  const query = trackerUrl ? registryQuery : portQuery;
  const [registered = [], watched = []] = [registryQuery.data, portQuery.data];
  return (
    <>
      <div class="heading">
        <div>
          <h1>Workers</h1>
          {(trackerUrl || workerCount > 0) && (
            <p>
              {registered.length > 0 && <span>{summarizeFleet(registered)}</span>}
              {workerCount > 0 && <span>{formatCount(workerCount, "health port")}</span>}
              <ConnectionStatus query={query} />
            </p>
          )}
        </div>
      </div>
      <StaleWarning query={query} />
      {!query.data && <Fallback errorTitle="Cannot read the workers" error={query.error} />}
      {query.data && registered.length + workerCount === 0 && (
        <div class="card">
          <EmptyState icon="workers" title={trackerUrl ? "No worker has registered" : "No workers are being watched"}>
            <p>A worker appears here if it has the same tracker as this page, or if you name its health port.</p>
            <pre>
              {"sqs-crew work videos --tracker sqlite:jobs.db -- ./encode.sh\nsqs-crew ui --tracker sqlite:jobs.db"}
            </pre>
          </EmptyState>
        </div>
      )}
      <RegisteredWorkers title="Active" workers={registered.filter(isActive)} />
      <RegisteredWorkers
        title="Gone in the last hour"
        workers={registered.filter((worker) => !isActive(worker)).sort((a, b) => b.seenAtMs - a.seenAtMs)}
      />
      {watched.map((worker) => (
        <HealthPortWorker key={worker.url} worker={worker} />
      ))}
    </>
  );
}

function isActive({ status }: RegisteredWorkerView): boolean {
  return status === "active";
}

function summarizeFleet(workers: RegisteredWorkerView[]): string {
  const active = workers.filter(isActive);
  const runningCount = sumBy(active, (worker) => worker.runningCount);
  const slotCount = sumBy(active, (worker) => worker.concurrency);
  return `${formatNumber(runningCount)} of ${formatCount(slotCount, "slot")} in use, on ${formatCount(active.length, "worker")}`;
}
