// Empties the queue. Unlike a purge, this is safe to repeat, and so is sending right after it.
// Run it with: node examples/flush.ts
import { videos } from "./videos.ts";

const { deleted, remaining } = await videos.flush();
console.log(`Deleted ${deleted} jobs.`);
if (remaining > 0) console.log(`About ${remaining} are running or delayed; flush({ purge: true }) reaches those too.`);
