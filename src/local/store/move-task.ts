/** A task created by `StartMessageMoveTask`. Its field names are part of the journal format. */
export interface MoveTask {
  readonly id: string;
  /** The destination queue's name. If undefined, each message returns to its `deadLetterSource`. */
  readonly destination: string | undefined;
  readonly perSecond: number | undefined;
  readonly startedEpochMs: number;
  readonly toMove: number;
  moved: number;
  status: "RUNNING" | "COMPLETED" | "CANCELLED" | "FAILED";
  failureReason: string | undefined;
}
