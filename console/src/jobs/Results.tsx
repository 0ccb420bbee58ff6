import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { RolloutResult } from "../api/types";
import { useSession } from "../hooks/session";
import { count, NONE } from "../text/format";
import { Text } from "../text/Text";
import { Action } from "../widgets/Action";
import { Card, Empty } from "../widgets/layout";
import { SandboxLink } from "../widgets/links";
import { Badge } from "../widgets/marks";
import { type Column, Table } from "../widgets/Table";

const COLUMNS: Column<RolloutResult>[] = [
  { title: "Rollout", cell: ({ name }) => <Text of={name} /> },
  { title: "Status", cell: ({ status }) => <Badge of={status} /> },
  { title: "Reward", kind: "number", cell: ({ reward }) => reward ?? NONE },
  { title: "Sandbox", cell: ({ sandboxes: [first] }) => (first ? <SandboxLink id={first} /> : NONE) },
  {
    title: "Why",
    kind: "wrapped",
    cell: ({ error, reason }) => (
      <Text of={error ? `${error.code}: ${error.message}` : (reason ?? "")} most={300} />
    ),
  },
];

const hasFailed = ({ status }: RolloutResult): number => Number(status === "failed");

/** Only when asked: they come from the store, and whoever reads them keeps the job from being abandoned. */
export function Results({ name, project }: { name: string; project?: string }): VNode {
  const { client } = useSession();
  const [results, setResults] = useState<RolloutResult[]>();

  async function read(): Promise<void> {
    const page = await client.read<{ results: RolloutResult[] }>(["jobs", name, "results"], { project });
    setResults(page.results.sort((one, other) => hasFailed(other) - hasFailed(one)));
  }

  const note = (
    <>
      {results && <span>the oldest {count(results.length)}, failed ones first</span>}
      <Action name="Read results" run={read} />
    </>
  );
  return (
    <Card title="Unacknowledged results" note={note}>
      {results ? (
        <Table rows={results} columns={COLUMNS} keyOf={(each) => each.name} empty="None" pageSize={10} />
      ) : (
        <Empty title="Reading leaves them for the trainer" />
      )}
    </Card>
  );
}
