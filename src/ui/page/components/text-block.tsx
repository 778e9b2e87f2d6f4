import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { isJson } from "../../../util/json.js";
import { formatJsonTokens, joinTokens } from "../messages/json.js";
import { Button } from "./button.js";
import { Text } from "./text.js";

/** Rendering more spans than this is slow. */
const MAX_HIGHLIGHTED_TOKENS = 5000;
/** Rendering longer text is slow, so it is truncated until the user expands it. */
const MAX_INITIAL_LENGTH = 100_000;

/** Renders untrusted `text`, with indentation and highlighting if it is JSON. */
export function TextBlock({ text }: { text: string }): JSX.Element {
  const [isExpanded, setIsExpanded] = useState(false);
  const { tokens, formattedText } = useMemo(() => {
    const tokens = isJson(text) ? formatJsonTokens(text) : undefined;
    return { tokens, formattedText: tokens ? joinTokens(tokens) : text };
  }, [text]);
  const isLong = formattedText.length > MAX_INITIAL_LENGTH;
  return (
    <>
      <pre class="body">
        {tokens && tokens.length <= MAX_HIGHLIGHTED_TOKENS && !isLong ? (
          tokens.map(({ text, kind }, index) => <Text key={index} as="span" class={kind} value={text} />)
        ) : (
          <Text value={isExpanded ? text : formattedText.slice(0, MAX_INITIAL_LENGTH)} />
        )}
      </pre>
      {isLong && !isExpanded && (
        <p class="muted">
          This is the start of a long body.{" "}
          <Button label="Show all of it, as it was sent" class="link" onClick={() => setIsExpanded(true)} />
        </p>
      )}
    </>
  );
}
