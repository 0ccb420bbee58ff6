import type { VNode } from "preact";
import type { AuditEvent, Sandbox } from "../api/types";
import { usePoll } from "../hooks/poll";
import { useSession } from "../hooks/session";
import { count } from "../text/format";
import { Text } from "../text/Text";
import { Card } from "../widgets/layout";
import { Badge } from "../widgets/marks";
import { Loaded } from "../widgets/notices";
import { Table } from "../widgets/Table";

const KINDS: Record<string, string> = {
  connection: "connection refused",
  name: "name refused",
  package: "hidden package",
  program: "program changed",
  limit: "limit reached",
  process: "left running",
};

export function AuditTab({ sandbox: { id } }: { sandbox: Sandbox }): VNode {
  const { client } = useSession();
  const audit = usePoll(
    (signal) => client.read<{ events: AuditEvent[] }>(["sandboxes", id, "audit"], { signal }),
    null,
  );
  return (
    <Card
      title="What the node saw from outside"
      note={
        <button aria-busy={audit.isLoading} onClick={audit.reload}>
          Refresh
        </button>
      }
    >
      <Loaded from={audit}>
        {({ events }) => (
          <Table
            rows={events.map((event, index) => ({ ...event, index }))}
            keyOf={({ index }) => String(index)}
            empty="Nothing of note"
            columns={[
              {
                title: "Event",
                cell: ({ kind }) => <Badge of={KINDS[kind] ?? kind} tone={kind in KINDS ? "warn" : "bad"} />,
              },
              {
                title: "Subject",
                kind: "wrapped",
                cell: ({ subject }) => (
                  <code>
                    <Text of={subject} />
                  </code>
                ),
              },
              { title: "Detail", kind: "wrapped", cell: ({ detail }) => <Text of={detail} /> },
              { title: "Times", kind: "number", cell: (event) => count(event.count) },
            ]}
          />
        )}
      </Loaded>
    </Card>
  );
}
