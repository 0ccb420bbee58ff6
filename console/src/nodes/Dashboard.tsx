import type { VNode } from "preact";
import type { Status } from "../api/types";
import { Breakdown } from "../charts/Breakdown";
import type { Sample } from "../hooks/history";
import { hrefOf } from "../hooks/route";
import { endsOf, stagesOf } from "../sandboxes/lifecycle";
import { bytes, count, duration, NONE, plural } from "../text/format";
import { Text } from "../text/Text";
import { Card, Empty, Tile } from "../widgets/layout";
import { NodeLink } from "../widgets/links";
import { Notice } from "../widgets/notices";
import { type Figure, startSeconds, total, totals, usedMemory } from "./figures";
import { NodeCharts } from "./NodeCharts";

const MOST_ALERTS = 5;
const LEAST_STAGE_SECONDS = 1e-5;

function Alerts({ status }: { status: Status }): VNode {
  const troubled = status.nodes.filter(({ figures }) => !figures || figures.hindrance);
  return (
    <>
      {troubled.slice(0, MOST_ALERTS).map(({ id, state, figures }) => (
        <Notice key={id} tone={figures ? "warn" : "bad"}>
          Node <NodeLink id={id} />{" "}
          {figures ? (
            <>
              keeps {plural(figures.queued, "new sandbox", "new sandboxes")} waiting:{" "}
              <Text of={figures.hindrance ?? ""} />.
            </>
          ) : (
            `${state === "lost" ? "is lost" : "does not answer"}, so these figures leave it out.`
          )}
        </Notice>
      ))}
      {troubled.length > MOST_ALERTS && (
        <Notice tone="warn">
          <a href={hrefOf(["nodes"])}>{plural(troubled.length - MOST_ALERTS, "more node")}</a> in trouble.
        </Notice>
      )}
    </>
  );
}

function Tiles({ status }: { status: Status }): VNode {
  const all = (figure: Figure): number => total(status, figure);
  const starts = all((node) => node.starts);
  return (
    <div class="tiles">
      <Tile title="Running" note={`${count(all((node) => node.sandboxes.paused))} paused`}>
        {count(all((node) => node.sandboxes.running))}
      </Tile>
      <Tile title="Creating" note={`${count(all((node) => node.queued))} waiting for room`}>
        {count(all((node) => node.sandboxes.creating))}
      </Tile>
      <Tile
        title="Mean start"
        note={`${plural(starts, "start")}, ${count(all((node) => node.failed_starts))} failed`}
      >
        {starts > 0 ? duration(all(startSeconds) / starts) : NONE}
      </Tile>
      <Tile title="Memory in use" note={`of ${bytes(all((node) => node.memory_bytes))}`}>
        {bytes(all(usedMemory))}
      </Tile>
      <Tile
        title="Load"
        note={`on ${plural(
          all((node) => node.cores),
          "core",
        )}`}
      >
        {count(all((node) => node.load))}
      </Tile>
    </div>
  );
}

/** The figures of all nodes, or with `node` those of one. */
export function Dashboard({
  status,
  samples,
  node,
}: {
  status: Status;
  samples: Sample<Status>[];
  node?: string;
}): VNode {
  const starts = total(status, (each) => each.starts);
  const stages = stagesOf(totals(status, (each) => each.start_seconds))
    .filter(({ value }) => value / starts >= LEAST_STAGE_SECONDS)
    .map((stage) => ({ ...stage, value: stage.value / starts }));
  const ends = endsOf(totals(status, (each) => each.ends)).map((end) => ({
    ...end,
    name: <a href={hrefOf(["sandboxes"], { state: "ended", reason: end.name, node })}>{end.name}</a>,
  }));
  const span = status.nodes.length === 1 ? "since the node's start" : "since each node's start";
  return (
    <>
      <Alerts status={status} />
      <Tiles status={status} />
      <NodeCharts status={status} samples={samples} />
      <div class="grid halves">
        <Card title="Where a start's time goes" note={`mean, ${span}`}>
          {starts > 0 ? (
            <Breakdown parts={stages} format={duration} isSequence />
          ) : (
            <Empty title="No sandbox has started yet" />
          )}
        </Card>
        <Card title="Why sandboxes ended" note={span}>
          <Breakdown parts={ends} format={count} />
        </Card>
      </div>
    </>
  );
}
