import type { VNode } from "preact";
import { dateAndTime, type Format, percent, since } from "../text/format";
import { Text } from "../text/Text";

export type Tone = "good" | "busy" | "warn" | "bad" | "plain";

const TONES: Record<string, Tone> = {
  running: "good",
  ready: "good",
  added: "good",
  creating: "busy",
  queued: "busy",
  paused: "warn",
  draining: "warn",
  changed: "warn",
  failed: "bad",
  lost: "bad",
  crashed: "bad",
  unreachable: "bad",
  deleted: "bad",
};

export function Badge({ of: word, tone = TONES[word] ?? "plain" }: { of: string; tone?: Tone }): VNode {
  return (
    <span class={`badge ${tone}`}>
      <Text of={word} />
    </span>
  );
}

export function Chips({ of: texts, most = 100 }: { of: string[]; most?: number }): VNode {
  return (
    <span class="chips">
      {texts.slice(0, most).map((text) => (
        <span class="chip">
          <Text of={text} />
        </span>
      ))}
      {texts.length > most && <span class="quiet">+{texts.length - most}</span>}
    </span>
  );
}

export const labelTexts = (labels: Record<string, string>): string[] =>
  Object.entries(labels).map(([name, value]) => `${name}=${value}`);

export function Ago({ at }: { at: number }): VNode {
  return <span title={dateAndTime(at)}>{since(at)} ago</span>;
}

function Bar({ share, color = "blue" }: { share: number; color?: string }): VNode {
  return (
    <span class="bar" aria-hidden="true">
      {share > 0 && <span style={{ width: `${100 * Math.min(share, 1)}%`, background: `var(--${color})` }} />}
    </span>
  );
}

export function Share({ of: share }: { of: number }): VNode {
  return (
    <span class="meter">
      {percent(share)}
      <Bar share={share} />
    </span>
  );
}

/** An amount, and how near its limit it is. */
export function Meter({
  used,
  limit,
  format,
}: {
  used: number;
  limit: number | null;
  format: Format;
}): VNode {
  if (limit === null)
    return (
      <span class="meter">
        {format(used)}
        <span class="bar endless" />
      </span>
    );
  const share = limit > 0 ? used / limit : 1;
  return (
    <span class="meter">
      <span>
        {format(used)} <span class="quiet">of {format(limit)}</span>
      </span>
      <Bar share={share} color={share >= 1 ? "red" : share >= 0.8 ? "amber" : "blue"} />
    </span>
  );
}
