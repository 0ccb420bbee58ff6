import type { Client } from "./client";
import type { Sandbox } from "./types";

/** By this route, the brief freeze of a fork or a grading doesn't pass for a pause. */
export async function isPaused(client: Client, sandbox: string, signal: AbortSignal): Promise<boolean> {
  return (await client.read<Sandbox>(["sandboxes", sandbox, "main"], { signal })).state === "paused";
}
