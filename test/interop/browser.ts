import { chromium } from "playwright-core";

export const CHROMIUM_PATH = "/usr/bin/chromium";
/** Disables background traffic and DNS resolution, so that Chromium connects only to loopback. */
export const OFFLINE_FLAGS = [
  "--disable-background-networking",
  "--disable-component-update",
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

export function launchChromium() {
  return chromium.launch({ executablePath: CHROMIUM_PATH, args: OFFLINE_FLAGS });
}
