import type { VNode } from "preact";
import type { Sandbox } from "../api/types";
import { Chart } from "../charts/Chart";
import type { Sample } from "../hooks/history";
import { bytes, count, duration, mebibytes, optional, plural } from "../text/format";
import { Tile } from "../widgets/layout";

function coresInUse(now: Sample<Sandbox>, before?: Sample<Sandbox>): number | null {
  const [later, earlier] = [now.value.usage?.cpu_seconds, before?.value.usage?.cpu_seconds];
  return before && later != null && earlier != null
    ? Math.max(0, later - earlier) / (now.at - before.at)
    : null;
}

export function Usage({ sandbox, samples }: { sandbox: Sandbox; samples: Sample<Sandbox>[] }): VNode | null {
  const { usage, cpu_cores_limit, disk_limit_mb } = sandbox;
  const whole = usage ?? sandbox.final_usage;
  if (!whole) return null;
  const memoryLimit = `of ${mebibytes(sandbox.memory_limit_mb)}`;
  return (
    <>
      <div class="tiles">
        {usage && (
          <Tile title="Memory" note={memoryLimit}>
            {bytes(usage.memory_bytes)}
          </Tile>
        )}
        <Tile title="Peak memory" note={memoryLimit}>
          {bytes(whole.peak_memory_bytes)}
        </Tile>
        <Tile
          title="CPU time"
          note={cpu_cores_limit === null ? "no limit" : `at most ${plural(cpu_cores_limit, "core")}`}
        >
          {optional(duration, whole.cpu_seconds)}
        </Tile>
        {usage && (
          <Tile title="Processes" note={`of ${count(sandbox.pids_limit)}`}>
            {count(usage.processes)}
          </Tile>
        )}
        {usage && (
          <Tile
            title="Written to disk"
            note={disk_limit_mb === null ? "no limit" : `of ${mebibytes(disk_limit_mb)}`}
          >
            {optional(bytes, usage.disk_bytes)}
          </Tile>
        )}
      </div>
      {usage && (
        <div class="grid halves">
          <Chart
            title="Memory"
            note="with page cache"
            samples={samples}
            format={bytes}
            lines={[
              { name: "in memory", color: "blue", of: ({ value }) => value.usage?.memory_bytes },
              { name: "in swap", color: "amber", of: ({ value }) => value.usage?.swap_bytes },
            ]}
          />
          <Chart title="CPU" samples={samples} lines={[{ name: "cores", color: "green", of: coresInUse }]} />
        </div>
      )}
    </>
  );
}
