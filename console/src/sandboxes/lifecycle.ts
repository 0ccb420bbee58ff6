// What the stages of a creation and the reasons for an end mean.

import type { Counts, State } from "../api/types";
import type { Part } from "../charts/Breakdown";

type Meanings = Record<string, { meaning: string; color: string }>;

/** In their order. */
const STAGES: Meanings = {
  checks: { meaning: "Rights, names and rules", color: "grey" },
  images: { meaning: "Pulling or fetching images", color: "violet" },
  gpu: { meaning: "Waiting for a GPU", color: "pink" },
  template: { meaning: "Making a VM's template", color: "brown" },
  queue: { meaning: "Waiting for room on the node", color: "amber" },
  isolation: { meaning: "Mounts, namespaces, cgroups", color: "blue" },
  network: { meaning: "Setting its network up", color: "teal" },
  boot: { meaning: "Boot and working directory", color: "green" },
  record: { meaning: "Writing its log and record", color: "lime" },
};

export const END_REASONS: Meanings = {
  requested: { meaning: "It was told to stop", color: "blue" },
  idle: { meaning: "It idled, or its job was abandoned", color: "teal" },
  expired: { meaning: "It reached its deadline", color: "violet" },
  cancelled: { meaning: "Its creation was given up", color: "amber" },
  crashed: { meaning: "It crashed, by its own fault", color: "orange" },
  lost: { meaning: "The platform lost it", color: "red" },
};

/** In the order of the meanings, and then any that a newer node has. */
function partsOf(meanings: Meanings, counts: Counts): (Part & { name: string })[] {
  const names = new Set([...Object.keys(meanings).filter((name) => name in counts), ...Object.keys(counts)]);
  return Array.from(names, (name) => ({
    name,
    value: counts[name] ?? 0,
    meaning: "",
    color: "grey",
    ...meanings[name],
  }));
}

export const stagesOf = (seconds: Counts): ReturnType<typeof partsOf> => partsOf(STAGES, seconds);
export const endsOf = (counts: Counts): ReturnType<typeof partsOf> => partsOf(END_REASONS, counts);

export const hasEnded = (state: State): boolean => state === "stopped" || state === "failed";
export const takesCalls = (state: State): boolean => state === "running" || state === "paused";
