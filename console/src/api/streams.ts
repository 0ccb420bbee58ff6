import { Failure, overNetwork } from "./client";
import type { ErrorBody } from "./types";

async function* chunksOf(response: Response): AsyncGenerator<Uint8Array> {
  const reader = response.body?.getReader();
  if (!reader) return;
  try {
    const read = (): ReturnType<typeof reader.read> => overNetwork(reader.read());
    for (let next = await read(); !next.done; next = await read()) yield next.value;
  } finally {
    reader.cancel().catch(() => {});
  }
}

export async function* linesOf(response: Response): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let begun = "";
  for await (const chunk of chunksOf(response)) {
    const [rest = "", ...others] = decoder.decode(chunk, { stream: true }).split("\n");
    begun += rest;
    for (const next of others) {
      yield begun;
      begun = next;
    }
  }
  if (begun) yield begun;
}

export type Frame = { kind: "output"; bytes: Uint8Array } | { kind: "preface" | "end"; json: unknown };

const HEADER_BYTES = 5;
const [END, ERROR, PREFACE] = [3, 4, 5];

/** Reads `application/vnd.dsec.stream` to its end, and throws if that is an error or never comes. */
export async function* framesOf(response: Response): AsyncGenerator<Frame> {
  let unread = new Uint8Array();
  for await (const chunk of chunksOf(response)) {
    const joined = new Uint8Array(unread.length + chunk.length);
    joined.set(unread);
    joined.set(chunk, unread.length);
    unread = joined;
    while (unread.length >= HEADER_BYTES) {
      const size = HEADER_BYTES + new DataView(unread.buffer, unread.byteOffset).getUint32(1);
      if (unread.length < size) break;
      const [kind, payload] = [unread[0], unread.subarray(HEADER_BYTES, size)];
      unread = unread.subarray(size);
      const json = (): unknown => JSON.parse(new TextDecoder().decode(payload));
      if (kind === ERROR) throw Failure.told(json() as ErrorBody);
      if (kind === END) return yield { kind: "end", json: json() };
      yield kind === PREFACE ? { kind: "preface", json: json() } : { kind: "output", bytes: payload };
    }
  }
  throw new Failure("unreachable", "the connection was cut", true);
}
