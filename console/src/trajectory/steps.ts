// Turns a log, which may be of any size, into what a page can hold.

import { linesOf } from "../api/streams";
import type { Content, LogEntry } from "../api/types";
import { bytes, count, words } from "../text/format";
import type { Tone } from "../widgets/marks";

export interface Excerpt {
  name: string;
  head: string;
  /** After a part that is left out. */
  tail?: string;
  remark?: string;
}

export interface Step extends Pick<LogEntry, "number" | "operation" | "at" | "duration"> {
  subject: string;
  outcome: { text: string; tone: Tone };
  excerpts: Excerpt[];
  /** A PNG in base64. */
  picture?: string;
}

export interface Trajectory {
  steps: Step[];
  /** Earlier steps that were let go. */
  skipped: number;
  characters: number;
}

const EDGE_CHARACTERS = 8000;
const MOST_STEPS = 20_000;
const MOST_KEPT_CHARACTERS = 64 << 20;
const CONTENTS: Content[] = ["input", "stdout", "stderr", "output"];

/** A slice would keep all of its source in memory. */
const copyOf = (text: string): string => structuredClone(text);

function excerptOf(name: string, text: string, remarks: string[] = []): Excerpt {
  const hidden = text.length - 2 * EDGE_CHARACTERS;
  if (hidden <= 0) return { name, head: text, remark: remarks.join("; ") };
  return {
    name,
    head: copyOf(text.slice(0, EDGE_CHARACTERS)),
    tail: copyOf(text.slice(-EDGE_CHARACTERS)),
    remark: [`${count(hidden)} characters in the middle are only in the download`, ...remarks].join("; "),
  };
}

function contentOf(entry: LogEntry, name: Content): Excerpt[] {
  const encoded = entry[`${name}_base64`];
  const dropped = entry.dropped?.[name];
  const remarks = dropped ? [`the log lacks ${bytes(dropped)} more`] : [];
  if (encoded === undefined)
    return entry[name] || dropped ? [excerptOf(name, entry[name] ?? "", remarks)] : [];
  const binary = atob(encoded);
  const raw = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  return [excerptOf(name, new TextDecoder().decode(raw), ["not UTF-8", ...remarks])];
}

function subjectOf({ operation, arguments: given, input, dropped }: LogEntry): string {
  if (operation === "dropped")
    return `The log lacks ${Object.entries(dropped ?? {})
      .map(([name, amount]) => `${count(amount)} ${name}`)
      .join(" and ")}`;
  if (operation === "write_stdin" && input) return input;
  if (Array.isArray(given.argv))
    return given.argv.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : JSON.stringify(word))).join(" ");
  const telling = [
    "command",
    "container_image",
    "disk_image",
    "action",
    "method",
    "path",
    "to",
    "name",
    "text",
    "keys",
    "x",
    "y",
    "process",
  ];
  return telling.flatMap((name) => given[name] ?? []).join(" ") || (given.tty ? "a terminal" : "");
}

function outcomeOf({ operation, error, result, duration }: LogEntry): Step["outcome"] {
  if (error) return { text: words(error.code), tone: "bad" };
  if (operation === "dropped") return { text: "dropped", tone: "warn" };
  if (duration === null) return { text: "unfinished", tone: "busy" };
  const { outcome, exit_code } = result ?? {};
  if (typeof outcome !== "string") return { text: "done", tone: "plain" };
  if (outcome !== "exited") return { text: words(outcome), tone: "bad" };
  return { text: `exit ${exit_code}`, tone: exit_code === 0 ? "good" : "bad" };
}

function stepOf(entry: LogEntry): Step {
  const { number, operation, at, duration, key, error, result } = entry;
  const { command } = entry.arguments;
  const picture = operation === "screenshot" && !entry.dropped?.output ? entry.output_base64 : undefined;
  const excerpts = [
    ...(error ? [excerptOf("error", error.message, [`fault: ${error.fault}`])] : []),
    // The row shows a command's first line at best.
    ...(typeof command === "string" && /\n|.{60}/.test(command) ? [excerptOf("command", command)] : []),
    ...(picture ? [] : CONTENTS.flatMap((name) => contentOf(entry, name))),
    excerptOf("call", JSON.stringify({ key: key ?? undefined, arguments: entry.arguments, result }, null, 2)),
  ];
  return {
    number,
    operation,
    at,
    duration,
    picture,
    excerpts,
    subject: copyOf(subjectOf(entry).slice(0, 400)),
    outcome: outcomeOf(entry),
  };
}

function sizeOf({ excerpts, picture = "" }: Step): number {
  return excerpts.reduce((size, { head, tail = "" }) => size + head.length + tail.length, picture.length);
}

/** Past the bounds it keeps the latest steps, which tell how the sandbox came to its end. */
export async function readTrajectory(response: Response): Promise<Trajectory> {
  const steps: Step[] = [];
  let [skipped, characters, kept] = [0, 0, 0];
  for await (const line of linesOf(response)) {
    characters += line.length;
    const step = stepOf(JSON.parse(line) as LogEntry);
    steps.push(step);
    kept += sizeOf(step);
    for (; steps.length > MOST_STEPS || kept > MOST_KEPT_CHARACTERS; skipped++)
      kept -= sizeOf(steps.shift() ?? step);
  }
  return { steps, skipped, characters };
}
