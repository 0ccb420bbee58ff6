import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { overNetwork, withPatience } from "../api/client";
import type { Sandbox } from "../api/types";
import { usePoll } from "../hooks/poll";
import { useSession } from "../hooks/session";
import { hasEnded } from "../sandboxes/lifecycle";
import { count, MIB, plural } from "../text/format";
import { Action } from "../widgets/Action";
import { Choice, hasWords, SearchBox } from "../widgets/inputs";
import { Empty } from "../widgets/layout";
import { Loaded, Notice } from "../widgets/notices";
import { usePage } from "../widgets/Table";
import { StepRow } from "./StepRow";
import { readTrajectory, type Step, type Trajectory } from "./steps";

const KINDS: Record<string, [string, (step: Step) => boolean]> = {
  all: ["All steps", () => true],
  commands: ["Commands", ({ operation }) => ["exec", "spawn", "start_main", "verify"].includes(operation)],
  failures: ["Failures", ({ outcome }) => outcome.tone === "bad"],
};

// A log comes only whole.
const isCheapToFollow = ({ characters }: Trajectory): boolean => characters < 2 * MIB;

const textOf = ({ operation, subject, excerpts }: Step): string =>
  [operation, subject, ...excerpts.flatMap(({ head, tail = "" }) => [head, tail])].join(" ");

function save(name: string, contents: Blob): void {
  // With a type that no browser would show as a page.
  const href = URL.createObjectURL(new Blob([contents], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function Steps({ steps }: { steps: Step[] }): VNode {
  const [page, pager] = usePage(steps, 100);
  return (
    <div class="card">
      {page.map((step) => (
        <StepRow key={step.number} step={step} />
      ))}
      {steps.length === 0 && <Empty title="No steps" />}
      {pager}
    </div>
  );
}

export function TrajectoryTab({ sandbox: { id, state } }: { sandbox: Sandbox }): VNode {
  const { client } = useSession();
  const [wanted, setWanted] = useState("");
  const [kind, setKind] = useState("all");
  const isOver = hasEnded(state);
  const fetchLog = (signal?: AbortSignal): Promise<Response> =>
    client.send("GET", ["sandboxes", id, "log"], { signal });
  const log = usePoll(
    async (signal) => readTrajectory(await fetchLog(withPatience(signal))),
    (read) => (!isOver && isCheapToFollow(read) ? 3 : null),
    [isOver],
  );
  const steps = useMemo(
    () =>
      log.value?.steps.filter(
        (step) => KINDS[kind]?.[1](step) && (!wanted || hasWords(textOf(step), wanted)),
      ),
    [log.value, kind, wanted],
  );
  return (
    <>
      <div class="toolbar">
        <SearchBox label="Filter by command or output" value={wanted} onChange={setWanted} />
        <Choice
          label="Kind of step"
          value={kind}
          options={Object.entries(KINDS).map(([name, [title]]) => [name, title])}
          onChange={setKind}
        />
        {log.value && !isOver && !isCheapToFollow(log.value) && (
          <button aria-busy={log.isLoading} onClick={log.reload}>
            Refresh
          </button>
        )}
        <Action
          name="Download"
          run={async () => save(`${id}.jsonl`, await overNetwork((await fetchLog()).blob()))}
        />
        <span class="quiet tally" role="status">
          {steps && plural(steps.length, "step")}
        </span>
      </div>
      <Loaded from={log}>
        {({ skipped }) => (
          <>
            {skipped > 0 && (
              <Notice tone="warn">The first {count(skipped)} steps are only in the download.</Notice>
            )}
            <Steps key={`${kind} ${wanted}`} steps={steps ?? []} />
          </>
        )}
      </Loaded>
    </>
  );
}
