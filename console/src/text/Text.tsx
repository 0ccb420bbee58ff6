// Whatever a sandbox or a client may have chosen is shown through these.

import type { ComponentChildren, VNode } from "preact";

// Controls, marks of direction, and all else that takes no room.
const UNSEEN = String.raw`[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]`;
const UNSEEN_IN_LINE = new RegExp(`(${UNSEEN}+)`, "u");
const UNSEEN_IN_BLOCK = new RegExp(String.raw`((?:(?![\t\n]|\r\n)${UNSEEN})+)`, "u");
const ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t", "\x1b": "\\e" };
const MOST_IN_LINE = 1000;

function nameOf(character: string): string {
  const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase();
  return ESCAPES[character] ?? (code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u{${code}}`);
}

/** The mark has a style of its own, so no text can pass for one. */
function marked(text: string, unseen: RegExp): ComponentChildren {
  return text
    .split(unseen)
    .map((part, index) =>
      index % 2 === 0 ? part : <span class="unseen">{Array.from(part, nameOf).join("")}</span>,
    );
}

/** For a tooltip, a title or an option, which hold no elements. */
export function plain(text: string): string {
  const parts = text.slice(0, MOST_IN_LINE).split(UNSEEN_IN_LINE);
  return parts.map((part, index) => (index % 2 === 0 ? part : Array.from(part, nameOf).join(""))).join("");
}

export function Text({ of: text, most = MOST_IN_LINE }: { of: string; most?: number }): VNode {
  return (
    <bdi dir="ltr">
      {marked(text.slice(0, most), UNSEEN_IN_LINE)}
      {text.length > most && "…"}
    </bdi>
  );
}

/** The caller bounds its length. */
export function TextBlock({ of: text, label }: { of: string; label: string }): VNode {
  return (
    <pre class="block" tabIndex={0} role="group" aria-label={label}>
      {marked(text, UNSEEN_IN_BLOCK)}
    </pre>
  );
}
