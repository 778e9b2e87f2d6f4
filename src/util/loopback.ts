/** Whether the Host header is a loopback name. After DNS rebinding, a web page sends its own host name instead. */
export function isLoopbackHost(host: string | undefined): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?$/i.test(host ?? "");
}
