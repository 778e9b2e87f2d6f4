import type { JSX } from "preact";
import { Button } from "./button.js";

export interface ChoiceProps<Value> {
  label: string;
  options: readonly (readonly [value: Value, label: string])[];
  value: Value;
  onChange(value: Value): void;
}

/** The options are identified by index, so that a value can have any type. */
export function Select<Value>({ label, options, value, onChange }: ChoiceProps<Value>): JSX.Element {
  return (
    <select
      aria-label={label}
      value={options.findIndex(([optionValue]) => optionValue === value)}
      onChange={({ currentTarget }) => onChange(options[currentTarget.selectedIndex]?.[0] as Value)}
    >
      {options.map(([, optionLabel], index) => (
        <option key={index} value={index}>
          {optionLabel}
        </option>
      ))}
    </select>
  );
}

export function Tabs<Value>({ label, options, value, onChange }: ChoiceProps<Value>): JSX.Element {
  return (
    <nav class="tabs" aria-label={label}>
      {options.map(([optionValue, optionLabel], index) => (
        <Button
          key={index}
          label={optionLabel}
          aria-pressed={optionValue === value}
          onClick={() => onChange(optionValue)}
        />
      ))}
    </nav>
  );
}
