import type { JSX } from "preact";
import { formatSources } from "../../../queue/scan/sources.js";
import type { ConfirmationDetails } from "../../protocol.js";
import type { RequestOptions } from "../api.js";
import { useQuery } from "../hooks.js";
import type { Toast } from "./action-provider.js";
import { ConfirmDialog, type DialogProps } from "./confirm-dialog.js";
import { ReceiveCountWarning } from "./warnings.js";

interface Props extends Omit<DialogProps, "summary" | "isReady" | "error" | "warnings" | "onConfirm"> {
  queue: string;
  /** The selected messages, whose sources the summary lists. */
  ids?: string[];
  /** Whether the action increments the receive count of messages that stay in the queue. */
  consumesReceives?: boolean;
  maxScanCount?: number;
  warning?: JSX.Element;
  /** Returns the rows that follow the queue, account and region. */
  getSummary?(details: ConfirmationDetails): DialogProps["summary"];
  onConfirm(details: ConfirmationDetails, options: RequestOptions): Promise<Toast | undefined>;
}

/** Confirms an action on `queue`, with its current details. */
export function QueueDialog(props: Props): JSX.Element {
  const { queue, ids, consumesReceives, maxScanCount, warning, getSummary, onConfirm, ...dialogProps } = props;
  const { data: details, error, isStale } = useQuery("describeQueue", { queue, ids, assessesRisk: consumesReceives });
  const placeholder = error ? "unknown" : "…";
  const sources = (ids && details?.cacheSummary?.sources) || [];
  return (
    <ConfirmDialog
      {...dialogProps}
      summary={{
        Queue: queue,
        Account: details?.account ?? placeholder,
        Region: details?.region ?? placeholder,
        ...(getSummary && (details ? getSummary(details) : { Messages: placeholder })),
        ...(sources.length > 0 && { Sources: formatSources(sources) }),
      }}
      isReady={!isStale}
      error={error}
      warnings={[warning, details && <ReceiveCountWarning details={details} maxScanCount={maxScanCount} />]}
      onConfirm={(options) => onConfirm(details as ConfirmationDetails, options)}
    />
  );
}
