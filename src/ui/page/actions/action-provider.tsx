import { createContext, type JSX, type RenderableProps } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { ServerConfig } from "../../protocol.js";
import { Button, type ButtonProps } from "../components/button.js";
import { Icon } from "../components/icon.js";
import { Text } from "../components/text.js";

const TOAST_DURATION_MS = 6000;

/** An action's result. A toast with `warnings` is not dismissed automatically. */
export interface Toast {
  title: string;
  details?: string[];
  warnings?: string[];
  action?: JSX.Element;
}

interface ActionContext {
  /** The queue in the route. The listed messages may belong to its dead-letter queue. */
  pageQueue: string | undefined;
  isReadOnly: boolean;
  hasTracker: boolean;
  /** The queue, if any, whose message list has an active search or reason filter. */
  filteredQueue: string | undefined;
  setFilteredQueue(queue: string | undefined): void;
  /** Incremented by `invalidateQueries` when the cached messages may have changed. */
  version: number;
  invalidateQueries(): void;
  openDialog(dialog: JSX.Element): void;
  closeDialog(toast?: Toast): void;
  showToast(toast: Toast): void;
}

const Context = createContext<ActionContext | undefined>(undefined);

export function useActions(): ActionContext {
  return useContext(Context) as ActionContext;
}

export function DialogButton({ dialog, ...props }: ButtonProps & { dialog: JSX.Element }): JSX.Element {
  const { openDialog } = useActions();
  return <Button {...props} onClick={() => openDialog(dialog)} />;
}

/** Renders the toast and the open dialog, which must outlive the row that opened it. */
export function ActionProvider(props: RenderableProps<{ pageQueue?: string; config: ServerConfig }>): JSX.Element {
  const { pageQueue, config, children } = props;
  const [filteredQueue, setFilteredQueue] = useState<string>();
  const [dialog, setDialog] = useState<JSX.Element>();
  const [toast, setToast] = useState<Toast>();
  const [version, setVersion] = useState(0);
  useEffect(() => {
    if (!toast || toast.warnings?.length) return;
    const timer = setTimeout(() => setToast(undefined), TOAST_DURATION_MS);
    return () => clearTimeout(timer);
  }, [toast]);

  const context: ActionContext = {
    pageQueue,
    isReadOnly: config.isReadOnly,
    hasTracker: config.trackerUrl !== undefined,
    filteredQueue,
    setFilteredQueue,
    version,
    invalidateQueries: () => setVersion((previous) => previous + 1),
    showToast: setToast,
    openDialog(nextDialog) {
      setToast(undefined);
      setDialog(nextDialog);
    },
    closeDialog(nextToast) {
      setDialog(undefined);
      setToast(nextToast);
    },
  };
  return (
    <Context.Provider value={context}>
      {children}
      {dialog}
      <div class="toasts" role="status">
        {toast && (
          <div class={`toast ${toast.warnings?.length ? "warning" : "success"}`}>
            <Icon name={toast.warnings?.length ? "alert" : "check"} />
            <div>
              <b>{toast.title}</b>
              {[...(toast.details ?? []), ...(toast.warnings ?? [])].map((text) => (
                <Text key={text} as="p" value={text} />
              ))}
              {toast.action}
            </div>
            <button type="button" class="link" aria-label="Dismiss" onClick={() => setToast(undefined)}>
              <Icon name="close" />
            </button>
          </div>
        )}
      </div>
    </Context.Provider>
  );
}
