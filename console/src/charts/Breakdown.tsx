import type { ComponentChildren, VNode } from "preact";
import { type Format, percent, sum } from "../text/format";

export interface Part {
  name: ComponentChildren;
  meaning: string;
  color: string;
  value: number;
}

/** Parts of a whole. In a sequence, each bar begins where the last one ended. */
export function Breakdown({
  parts,
  format,
  isSequence = false,
}: {
  parts: Part[];
  format: Format;
  isSequence?: boolean;
}): VNode {
  const values = parts.map(({ value }) => value);
  const total = sum(values) || 1;
  return (
    <ul class="breakdown">
      {parts.map(({ name, meaning, color, value }, index) => (
        <li>
          <span class="name">{name}</span>
          <span class="quiet meaning">{meaning}</span>
          <span class="bar" aria-hidden="true">
            {value > 0 && (
              <span
                style={{
                  left: `min(${isSequence ? (100 * sum(values.slice(0, index))) / total : 0}%, 100% - 2px)`,
                  width: `${(100 * value) / total}%`,
                  background: `var(--${color})`,
                }}
              />
            )}
          </span>
          <b>{format(value)}</b>
          <span class="quiet share">{percent(value / total)}</span>
        </li>
      ))}
    </ul>
  );
}
