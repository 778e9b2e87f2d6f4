import type { SetRecord } from "../records.js";
import type { Repository } from "../repository.js";
import { createDecisionCounts, decideEnqueue, formatConflict } from "./enqueue-decision.js";
import { assertSameKeySource } from "./keys.js";
import { findLossCutoff } from "./loss-cutoff.js";

/** Finds what a send would do, and writes nothing. */
export class SendPreview {
  readonly counts = createDecisionCounts();

  private constructor(
    private readonly repository: Repository,
    private readonly set: SetRecord | undefined,
    private readonly lostBeforeMs: number,
  ) {}

  static async create(
    repository: Repository,
    name: string,
    keySource: string,
    onWait: (seconds: number) => void,
  ): Promise<SendPreview> {
    const set = await repository.findSet(name);
    if (set) assertSameKeySource(set, keySource);
    return new SendPreview(repository, set, set ? await findLossCutoff(repository, set, undefined, onWait) : 0);
  }

  /** Counts `inputs`, whose keys are unique, up to the first one that the send would reject. */
  async add<Input extends { key: string; bodyHash: string }>(
    inputs: readonly Input[],
  ): Promise<{ input: Input; message: string } | undefined> {
    const { repository, set, counts } = this;
    if (!set) {
      counts.enqueued.new += inputs.length;
      return undefined;
    }
    const keys = inputs.map(({ key }) => key);
    const jobs = await repository.getJobs(set.id, keys);
    for (const [index, input] of inputs.entries()) {
      const decision = decideEnqueue(jobs[index], input.bodyHash, set, this.lostBeforeMs);
      if (decision.kind === "enqueue") counts.enqueued[decision.reason]++;
      else if (decision.kind === "skip") counts.skipped[decision.status]++;
      else return { input, message: formatConflict(input.key, decision.status) };
    }
    return undefined;
  }
}
