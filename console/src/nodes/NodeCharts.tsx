import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { Status } from "../api/types";
import { Chart } from "../charts/Chart";
import type { Sample } from "../hooks/history";
import { stagesOf } from "../sandboxes/lifecycle";
import { bytes, duration, sum } from "../text/format";
import { type Figure, growth, level, meanOfStarts, rate, startSeconds, totals, usedMemory } from "./figures";

const LEAST_SHARE = 0.02;

/** Those that have had a share of the time while the page watched. */
function notableStages(status: Status, samples: Sample<Status>[]): ReturnType<typeof stagesOf> {
  const recent = (figure: Figure): number =>
    sum(samples.map(({ value }, index) => growth(value, samples[index - 1]?.value ?? value, figure)));
  const least = LEAST_SHARE * recent(startSeconds);
  return stagesOf(totals(status, (node) => node.start_seconds)).filter(
    ({ name }) => recent((node) => node.start_seconds[name] ?? 0) > least,
  );
}

export function NodeCharts({ status, samples }: { status: Status; samples: Sample<Status>[] }): VNode {
  const stages = useMemo(() => notableStages(status, samples), [samples]);
  return (
    <div class="grid thirds">
      <Chart
        title="Sandboxes"
        samples={samples}
        isStacked
        isWhole
        lines={[
          { name: "running", color: "green", of: level((node) => node.sandboxes.running) },
          { name: "paused", color: "amber", of: level((node) => node.sandboxes.paused) },
          { name: "creating", color: "blue", of: level((node) => node.sandboxes.creating) },
        ]}
      />
      <Chart
        title="Starts and ends"
        note="per second"
        samples={samples}
        lines={[
          { name: "started", color: "blue", of: rate((node) => node.starts) },
          { name: "ended", color: "violet", of: rate((node) => sum(Object.values(node.ends))) },
          { name: "failed", color: "red", of: rate((node) => node.failed_starts) },
        ]}
      />
      <Chart
        title="Time to start"
        note={stages.length > 0 ? "mean, by stage" : "none has started lately"}
        samples={samples}
        format={duration}
        isStacked

        lines={stages.map(({ name, color }) => ({
          name,
          color,
          of: meanOfStarts((node) => node.start_seconds[name] ?? 0),
        }))}
      />
      <Chart
        title="Memory"
        samples={samples}
        format={bytes}
        lines={[
          { name: "sandboxes' processes", color: "blue", of: level((node) => node.sandbox_memory_bytes) },
          { name: "all", color: "grey", of: level(usedMemory) },
        ]}
      />
      <Chart
        title="Requests"
        note="per second"
        samples={samples}
        lines={[
          { name: "all", color: "teal", of: rate((node) => node.requests) },
          { name: "platform faults", color: "red", of: rate((node) => node.failures.platform ?? 0) },
          {
            name: "others",
            color: "amber",
            of: rate(({ failures }) => (failures.request ?? 0) + (failures.sandbox ?? 0)),
          },
        ]}
      />
      <Chart
        title="Fetched from the store"
        note="per second"
        samples={samples}
        format={bytes}
        lines={[{ name: "image data", color: "violet", of: rate((node) => node.fetched_bytes) }]}
      />
    </div>
  );
}
