import type { ButtonHTMLAttributes, JSX } from "preact";
import { Icon, type IconName } from "./icon.js";

export type ButtonProps = { label: string; icon?: IconName } & ButtonHTMLAttributes<HTMLButtonElement>;

export function Button({ label, icon, ...attributes }: ButtonProps): JSX.Element {
  return (
    <button type="button" {...attributes}>
      {icon && <Icon name={icon} />}
      {label}
    </button>
  );
}
