import { tryParseJson } from "../../util/json.js";
import { NOCK_NO_MATCH_CODE, normalizeErrorCode } from "../error-codes.js";
import type { HttpResponse } from "../http/request.js";

export interface ErrorResponse {
  code: string;
  text: string;
  requestId?: string;
}

/** Parses an error in any format: either protocol may return XML, and a proxy may return HTML or an empty body. */
export async function parseErrorResponse({ status, headers, text }: HttpResponse): Promise<ErrorResponse> {
  const body = text.trimStart().startsWith("<") ? await parseXmlError(text) : parseJsonError(text);
  const rawCode = body.code ?? headers["x-amzn-query-error"];
  const code = typeof rawCode === "string" ? normalizeErrorCode(rawCode) : `Http${status}`;
  return { code, text: String(body.text ?? (body.code ? "" : text)), requestId: body.requestId };
}

function parseJsonError(text: string): Partial<ErrorResponse> {
  const body = Object(tryParseJson(text));
  const nockCode = body.code === NOCK_NO_MATCH_CODE ? body.code : undefined;
  return { code: body.__type ?? body.Code ?? nockCode, text: body.message ?? body.Message };
}

async function parseXmlError(text: string): Promise<Partial<ErrorResponse>> {
  const { getChild, parseXml, getChildText } = await import("./xml.js");
  try {
    const document = parseXml(text);
    if (getChild(document, "UnknownOperationException") !== undefined) return { code: "UnknownOperationException" };
    const root = getChild(document, "ErrorResponse") ?? getChild(document, "Response");
    const error = getChild(getChild(root, "Errors") ?? root, "Error");
    return {
      code: getChildText(error, "Code"),
      text: getChildText(error, "Message"),
      requestId: getChildText(root, "RequestId"),
    };
  } catch {
    return {};
  }
}
