import { execFileSync } from "node:child_process";

/** Returns a key and its self-signed certificate, for 127.0.0.1 and sqs.test, in one PEM file. */
export function createCertificate() {
  const openssl = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=test -addext";
  const args = [...openssl.split(" "), "subjectAltName=IP:127.0.0.1,DNS:sqs.test"];
  return execFileSync("openssl", args, { stdio: ["ignore", "pipe", "ignore"] });
}
