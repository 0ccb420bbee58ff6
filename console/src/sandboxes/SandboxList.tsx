import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { Matches } from "../api/types";
import { usePoll } from "../hooks/poll";
import { changeQuery, type Route } from "../hooks/route";
import { useSession } from "../hooks/session";
import { plural } from "../text/format";
import { Text } from "../text/Text";
import { Choice, SearchBox } from "../widgets/inputs";
import { Loaded, Notice } from "../widgets/notices";
import { Pager, Table } from "../widgets/Table";
import { columnsFor } from "./columns";

const PAGE_SIZE = 50;
const LAST_OFFSET = 1000;
const LONGEST_HOLD_MS = 15_000;

const STATES: [string, string][] = [
  ["live", "Live"],
  ["ended", "Ended"],
  ["all", "Live and ended"],
  ["creating", "Creating"],
  ["running", "Running"],
  ["paused", "Paused"],
  ["stopping", "Stopping"],
  ["stopped", "Stopped"],
  ["failed", "Failed"],
];
const STATES_WITH_ENDED = ["ended", "all", "stopped", "failed"];
const ORDERS: [string, string][] = [
  ["newest", "Newest first"],
  ["memory", "Most memory"],
  ["cpu", "Most CPU"],
];

const isRowAimedAt = (): boolean => document.querySelector("tbody a:is(:hover, :focus-visible)") !== null;

/** The node searches, so the list's length costs the page nothing. The search is kept in the address. */
export function SandboxList({ query, ofJob }: { query: Route["query"]; ofJob?: string }): VNode {
  const { client, identity } = useSession();
  const { text = "", state = "live", node, reason, project } = query;
  const job = ofJob ?? query.job;
  const hasEnded = STATES_WITH_ENDED.includes(state);
  const order = hasEnded ? "newest" : (query.order ?? "newest");
  const offset = Number(query.offset) || 0;
  const search = { text, state, job, node, reason, order, offset, limit: PAGE_SIZE };
  const inputs = [JSON.stringify(search), project];
  const shown = useMemo((): { matches?: Matches; at: number } => ({ at: 0 }), inputs);
  const found = usePoll(
    async (signal) => {
      const latest = await client.read<Matches>(["search"], { query: search, project, signal });
      // New sandboxes would push the row away just before the click.
      if (shown.matches && isRowAimedAt() && Date.now() - shown.at < LONGEST_HOLD_MS) return shown.matches;
      shown.at = Date.now();
      return (shown.matches = latest);
    },
    hasEnded ? 15 : 3,
    inputs,
  );
  const setter = (name: string) => (value: string | null) => changeQuery({ [name]: value, offset: null });
  const filter = (name: "job" | "node" | "reason"): VNode | null =>
    query[name] ? (
      <button class="filter" title="Remove this filter" onClick={() => setter(name)(null)}>
        {name} <Text of={query[name]} most={40} /> ×
      </button>
    ) : null;

  return (
    <>
      <div class="toolbar">
        <SearchBox
          label="Search by id, job, image, label or why it ended"
          value={text}
          onChange={setter("text")}
        />
        {filter("job")}
        {filter("node")}
        {filter("reason")}
        <Choice label="State" value={state} options={STATES} onChange={setter("state")} />
        {!hasEnded && <Choice label="Order" value={order} options={ORDERS} onChange={setter("order")} />}
        <span class="quiet tally" role="status">
          {found.value && plural(found.value.matches, "sandbox", "sandboxes")}
        </span>
      </div>
      {Boolean(found.value?.unanswered_nodes) && (
        <Notice tone="warn">
          This leaves out {plural(found.value?.unanswered_nodes ?? 0, "node")} that did not answer.
        </Notice>
      )}
      <Loaded from={found}>
        {({ matches, sandboxes }) => (
          <div class="card" aria-busy={found.isLoading}>
            <Table
              rows={sandboxes}
              columns={columnsFor(sandboxes, identity.project, ofJob !== undefined)}
              keyOf={({ id }) => id}
              empty={state === "live" ? `No live sandbox${text ? " matches" : "es"}` : "No sandbox matches"}
            />
            {matches === 0 && state === "live" && (
              <div class="afterword">
                <button onClick={() => setter("state")("all")}>Look among the ended too</button>
              </div>
            )}
            <Pager
              offset={offset}
              size={PAGE_SIZE}
              total={matches}
              lastOffset={LAST_OFFSET}
              onMove={(to) => changeQuery({ offset: to || null })}
            />
            {offset >= LAST_OFFSET && matches > offset + PAGE_SIZE && (
              <div class="afterword quiet">Narrow the search to see the rest.</div>
            )}
          </div>
        )}
      </Loaded>
    </>
  );
}
