import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Changes, Sandbox } from "../api/types";
import { usePoll } from "../hooks/poll";
import { useSession } from "../hooks/session";
import { bytes, count, NONE, optional, plural, words } from "../text/format";
import { Text } from "../text/Text";
import { hasWords, SearchBox } from "../widgets/inputs";
import { Badge } from "../widgets/marks";
import { Loaded, Notice } from "../widgets/notices";
import { Table } from "../widgets/Table";
import { Offer } from "./Offer";

const MOST_CHANGES = 10_000;

function ChangeList({ id }: { id: string }): VNode {
  const { client } = useSession();
  const [wanted, setWanted] = useState("");
  const listed = usePoll(
    (signal) =>
      client.read<Changes>(["sandboxes", id, "changes"], { query: { limit: MOST_CHANGES }, signal }),
    null,
  );
  const rows = listed.value?.changes
    .map((each, index) => ({ ...each, index }))
    .filter(({ path, change }) => hasWords(`${change} ${path}`, wanted));
  return (
    <>
      <div class="toolbar">
        <SearchBox label="Filter by path or change" value={wanted} onChange={setWanted} />
        <button aria-busy={listed.isLoading} onClick={listed.reload}>
          Refresh
        </button>
        <span class="quiet tally" role="status">
          {rows && plural(rows.length, "change")}
        </span>
      </div>
      <Loaded from={listed}>
        {({ truncated }) => (
          <>
            {truncated && (
              <Notice tone="warn">
                There are more changes than the {count(MOST_CHANGES)} that are listed.
              </Notice>
            )}
            <div class="card">
              <Table
                key={wanted}
                rows={rows ?? []}
                keyOf={({ index }) => String(index)}
                empty="No changes"
                pageSize={100}
                columns={[
                  { title: "Change", cell: ({ change }) => <Badge of={change} /> },
                  {
                    title: "Path",
                    kind: "wrapped",
                    cell: ({ path }) => (
                      <code>
                        <Text of={path} most={4096} />
                      </code>
                    ),
                  },
                  { title: "Type", cell: ({ type }) => (type ? words(type) : NONE) },
                  {
                    title: "Size",
                    kind: "number",
                    cell: ({ type, size }) => optional(bytes, type === "file" ? size : null),
                  },
                ]}
              />
            </div>
          </>
        )}
      </Loaded>
    </>
  );
}

export function ChangesTab({ sandbox }: { sandbox: Sandbox }): VNode {
  const [isWanted, setIsWanted] = useState(false);
  if (isWanted) return <ChangeList id={sandbox.id} />;
  return (
    <Offer
      sandbox={sandbox}
      title="What differs from its images"
      action="List changes"
      onAccept={() => setIsWanted(true)}
    >
      The sandbox is frozen for a moment while its disk is read.
    </Offer>
  );
}
