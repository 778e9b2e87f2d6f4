import { stubEnvs } from "./aws-files.js";
import { startStubServer } from "./test-environment.js";

/** A stub of the EC2 instance metadata service (IMDSv2 only) on loopback. `items` and `token` are mutable. */
export async function startMetadataStub(items) {
  const metadata = { items, token: "token-1" };
  const { endpoint, receivedRequests } = await startStubServer(({ method, path, headers }) => {
    if (method === "PUT" && path === "/latest/api/token") return { body: metadata.token };
    if (headers["x-aws-ec2-metadata-token"] !== metadata.token) return { status: 401 };
    const body = metadata.items[path.replace("/latest/meta-data/", "")];
    return body === undefined ? { status: 404 } : { body };
  });
  stubEnvs({ AWS_EC2_METADATA_SERVICE_ENDPOINT: endpoint, AWS_EC2_METADATA_DISABLED: "false" });
  return Object.assign(metadata, { receivedRequests });
}
