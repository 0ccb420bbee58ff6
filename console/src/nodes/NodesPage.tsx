import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Figures, NodeStatus, Status } from "../api/types";
import { Chart, type Line, linesOfLargest, MOST_LINES } from "../charts/Chart";
import { bytes, count, duration, NONE, since } from "../text/format";
import { Text } from "../text/Text";
import { hasWords, SearchBox } from "../widgets/inputs";
import { Page } from "../widgets/layout";
import { NodeLink } from "../widgets/links";
import { Badge, Meter } from "../widgets/marks";
import { Loaded, Needs } from "../widgets/notices";
import { type Column, Table } from "../widgets/Table";
import { type Figure, liveSandboxes, startSeconds, usedMemory } from "./figures";
import type { Watch } from "./status";

function linesOf(nodes: NodeStatus[], figure: Figure): Line<Status>[] {
  const figureOf = (node?: NodeStatus): number | null => (node?.figures ? figure(node.figures) : null);
  return linesOfLargest(
    nodes,
    (node) => figureOf(node) ?? 0,
    ({ id }) => ({ name: id, of: ({ value }) => figureOf(value.nodes.find((node) => node.id === id)) }),
  );
}

function figureColumn(
  title: string,
  cell: (figures: Figures) => VNode | string,
  kind?: Column<NodeStatus>["kind"],
): Column<NodeStatus> {
  return { title, kind, cell: ({ figures }) => (figures ? cell(figures) : NONE) };
}

const COLUMNS: Column<NodeStatus>[] = [
  { title: "Node", cell: ({ id }) => <NodeLink id={id} /> },
  { title: "State", cell: ({ state }) => <Badge of={state} /> },
  figureColumn("Host", ({ host }) => <Text of={host} />, "wide"),
  figureColumn("Sandboxes", (node) => count(liveSandboxes(node)), "number"),
  figureColumn("Waiting", ({ queued }) => count(queued), "number"),
  figureColumn(
    "Mean start",
    (node) => (node.starts > 0 ? duration(startSeconds(node) / node.starts) : NONE),
    "number",
  ),
  figureColumn("Memory", (node) => (
    <Meter used={usedMemory(node)} limit={node.memory_bytes} format={bytes} />
  )),
  figureColumn("Load, of cores", ({ load, cores }) => <Meter used={load} limit={cores} format={count} />),
  figureColumn("Version", ({ version }) => version),
  figureColumn("Up for", ({ started_at }) => since(started_at), "number"),
];

export function NodesPage({ status, samples }: Watch): VNode {
  const [wanted, setWanted] = useState("");
  const isReady = ({ state }: NodeStatus): number => Number(state === "ready");
  const rows = (status.value?.nodes ?? [])
    .filter(({ id, state, figures }) => hasWords(`${id} ${state} ${figures?.host ?? ""}`, wanted))
    .sort((one, other) => isReady(one) - isReady(other) || one.id.localeCompare(other.id));
  const note = rows.length > MOST_LINES ? `the highest ${MOST_LINES}` : undefined;
  return (
    <Page title="Nodes">
      <Needs right="node.read">
        <div class="grid thirds">
          <Chart
            title="Sandboxes"
            note={note}
            samples={samples}
            lines={linesOf(rows, liveSandboxes)}
            isWhole
          />
          <Chart
            title="Memory in use"
            note={note}
            samples={samples}
            lines={linesOf(rows, usedMemory)}
            format={bytes}
          />
          <Chart title="Load" note={note} samples={samples} lines={linesOf(rows, ({ load }) => load)} />
        </div>
        <div class="toolbar">
          <SearchBox label="Filter by id, host or state" value={wanted} onChange={setWanted} />
        </div>
        <Loaded from={status}>
          {() => (
            <div class="card">
              <Table rows={rows} columns={COLUMNS} keyOf={({ id }) => id} empty="No nodes" />
            </div>
          )}
        </Loaded>
      </Needs>
    </Page>
  );
}
