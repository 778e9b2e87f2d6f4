import type { IncomingHttpHeaders } from "node:http";
import type { Caller } from "../actions/action.js";
import { REGION } from "../store/arn.js";

/** Parses the headers lazily, because most actions use none of them. */
export class HttpCaller implements Caller {
  constructor(private readonly headers: IncomingHttpHeaders) {}

  get origin(): string {
    return `http://${this.headers.host}`;
  }

  get region(): string {
    return /\/\d{8}\/([\w-]+)\/\w+\/aws4_request/.exec(this.headers.authorization ?? "")?.[1] ?? REGION;
  }

  get traceHeader(): string | undefined {
    return this.headers["x-amzn-trace-id"]?.toString() || undefined;
  }
}
