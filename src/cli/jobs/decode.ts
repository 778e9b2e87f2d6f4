import { LineSplitter } from "../../util/line-splitter.js";
import { ParseError } from "./entry.js";

const REMEDIATION =
  "set --encoding, such as windows-1252, utf-16le or utf-16be. If the file is compressed or a workbook, extract or export it first";

/** Decodes `chunks` strictly, so that bytes in another encoding are an error and never a corrupted job. */
export async function* decodeText(chunks: AsyncIterable<Buffer>, encoding = "utf-8"): AsyncGenerator<string> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  const splitter = new LineSplitter();
  let line = 1;
  const decodeChunk = (chunk?: Buffer): string => {
    let text: string;
    try {
      text = decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw new ParseError(undefined, `the file is not ${encoding.toUpperCase()} text: ${REMEDIATION}`);
    }
    const [textBeforeNul = ""] = text.split("\0", 1);
    line += splitter.push(textBeforeNul).length;
    splitter.remainder = "";
    if (textBeforeNul === text) return text;
    // UTF-16 and archives can be valid UTF-8, but have a NUL character on their first line.
    const remediation = line === 1 ? `. If the file is not ${encoding.toUpperCase()} text, ${REMEDIATION}` : "";
    throw new ParseError(line, `the line contains a NUL character, which SQS forbids${remediation}`);
  };
  for await (const chunk of chunks) yield decodeChunk(chunk);
  yield decodeChunk();
}
