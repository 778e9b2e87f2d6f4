/** The queue whose messages a panel lists. */
export interface MessageQueue {
  queue: string;
  messageCount: number;
  isDeadLetterQueue: boolean;
  hasRedrivePolicy: boolean;
  /** The source queues other than the page's queue, if the dead-letter queue is shared. */
  otherSources?: string[];
}

/** The name of a source queue, null for the messages that record none, or undefined for all. */
export type SourceFilter = string | null | undefined;
