/** The system's monotonic clock, so readings from different processes can be compared. */
export function getMonotonicMs() {
  return Number(process.hrtime.bigint()) / 1e6;
}

export function getCpuMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}
