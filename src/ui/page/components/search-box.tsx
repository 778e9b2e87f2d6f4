import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { Icon } from "./icon.js";

interface Props {
  label: string;
  value: string;
  onChange(value: string): void;
}

/** The "/" key focuses the input, unless the focus is in a search input or a dialog. */
export function SearchBox({ label, value, onChange }: Props): JSX.Element {
  const inputRef = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const onKeyDown = (event: KeyboardEvent): void => {
      if (event.key !== "/" || (event.target as Element).closest("input[type=search], dialog")) return;
      event.preventDefault();
      inputRef.current?.focus();
    };
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, []);
  return (
    <label class="search">
      <Icon name="search" />
      <input
        ref={inputRef}
        type="search"
        aria-label={label}
        placeholder={label}
        spellcheck={false}
        autocapitalize="off"
        value={value}
        onInput={(event) => onChange(event.currentTarget.value)}
      />
      {!value && <kbd>/</kbd>}
    </label>
  );
}
