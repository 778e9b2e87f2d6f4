export const formatRounded = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
const formatPercent = (ratio) => `${Math.round(ratio * 100)}%`;

/** The heading and formatter of each metric, in column order. */
export const METRICS = {
  wallMs: {
    heading: "Time",
    format: (ms) => (ms < 1000 ? `${formatRounded(ms)} ms` : `${formatRounded(ms / 1000)} s`),
  },
  perSecond: { heading: "Messages per second", format: formatRounded },
  cpuMicroseconds: {
    heading: "Client CPU per message",
    format: (value) => `${formatRounded(value)} µs`,
  },
  rssMb: { heading: "Peak RSS", format: (value) => `${formatRounded(value)} MiB` },
  requestsPerJob: { heading: "Requests per job", format: (value) => value.toFixed(3) },
  connectionCount: { heading: "Connections", format: formatRounded },
  fullHandshakeCount: { heading: "Full handshakes", format: formatRounded },
  slotUtilization: { heading: "Slots busy", format: formatPercent },
  extraReceiveRatio: { heading: "Receives lost", format: (ratio) => `${(ratio * 100).toFixed(1)}%` },
  requestsPerMinute: { heading: "Requests per minute", format: formatRounded },
  serverCpuRatio: { heading: "Server CPU", format: formatPercent },
};
