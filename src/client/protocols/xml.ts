import { XMLParser } from "fast-xml-parser";

/** An element: its text, or its children by name. A repeated child is an array. */
export type XmlNode = string | { [name: string]: XmlNode | XmlNode[] | undefined };

// The parser's defaults would turn "007" into 7, trim bodies and leave "&#xD;" undecoded.
const parser = new XMLParser({ parseTagValue: false, trimValues: false, htmlEntities: true, ignoreDeclaration: true });

export function parseXml(text: string): XmlNode {
  return parser.parse(text);
}

export function getChildren(parent: XmlNode | undefined, name: string): XmlNode[] {
  const node = typeof parent === "object" ? parent[name] : undefined;
  if (node === undefined) return [];
  return Array.isArray(node) ? node : [node];
}

export function getChild(parent: XmlNode | undefined, name: string): XmlNode | undefined {
  return getChildren(parent, name)[0];
}

export function getChildText(parent: XmlNode | undefined, name: string): string | undefined {
  const node = getChild(parent, name);
  return typeof node === "string" ? node : undefined;
}
