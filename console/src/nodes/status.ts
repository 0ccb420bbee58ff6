import type { Status } from "../api/types";
import { type Sample, useHistory } from "../hooks/history";
import { type Polled, usePoll } from "../hooks/poll";
import { useSession } from "../hooks/session";

export interface Watch {
  status: Polled<Status | undefined>;
  samples: Sample<Status>[];
}

/** Runs under every page, so that the charts have a past when the operator turns to them. */
export function useWatch(): Watch {
  const { client, may } = useSession();
  const mayRead = may("node.read");
  const status = usePoll(
    async (signal) => (mayRead ? client.read<Status>(["status"], { signal }) : undefined),
    // A large cluster's history would crowd the browser's memory.
    (value) => (value ? 2 + Math.min(8, value.nodes.length / 50) : null),
    [mayRead],
  );
  return { status, samples: useHistory(status.value) };
}
