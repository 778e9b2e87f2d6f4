import type { JSX } from "preact";
import { useId } from "preact/hooks";

interface FieldProps<Value> {
  label: string;
  value: Value;
  onChange(value: Value): void;
}

type TextFieldProps = FieldProps<string> & { placeholder?: string; required?: boolean; pattern?: string };

export function TextField(props: TextFieldProps & { isMultiline?: boolean }): JSX.Element {
  const { label, isMultiline, onChange, ...fieldAttributes } = props;
  const id = useId();
  const onInput = (event: { currentTarget: { value: string } }): void => onChange(event.currentTarget.value);
  const attributes = { ...fieldAttributes, id, spellcheck: false, autocapitalize: "off", onInput } as const;
  return (
    <label class="field" for={id}>
      {label}
      {isMultiline ? <textarea rows={9} {...attributes} /> : <input type="text" {...attributes} />}
    </label>
  );
}

export function CheckboxField({ label, value, onChange }: FieldProps<boolean>): JSX.Element {
  return (
    <label class="checkbox">
      <input type="checkbox" checked={value} onChange={() => onChange(!value)} />
      {label}
    </label>
  );
}
