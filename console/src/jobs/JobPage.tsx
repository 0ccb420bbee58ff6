import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Job, Matches, Rollout } from "../api/types";
import { Chart } from "../charts/Chart";
import { useHistory } from "../hooks/history";
import { usePoll } from "../hooks/poll";
import { hrefOf, type Route } from "../hooks/route";
import { useSession } from "../hooks/session";
import { SandboxList } from "../sandboxes/SandboxList";
import { count, dateAndTime, NONE } from "../text/format";
import { Text } from "../text/Text";
import { Action } from "../widgets/Action";
import { Card, Page, Tile } from "../widgets/layout";
import { SandboxLink } from "../widgets/links";
import { Badge } from "../widgets/marks";
import { Loaded, Notice } from "../widgets/notices";
import { type Column, Table } from "../widgets/Table";
import { Results } from "./Results";

const COLUMNS: Column<Rollout>[] = [
  { title: "Rollout", kind: "wide", cell: ({ name }) => <Text of={name} /> },
  { title: "State", cell: ({ state }) => <Badge of={state} /> },
  { title: "Sandbox", cell: ({ sandbox }) => (sandbox ? <SandboxLink id={sandbox} /> : NONE) },
  { title: "Worker", cell: ({ worker }) => (worker ? <SandboxLink id={worker} /> : NONE) },
];

function Rollouts({ name, project }: { name: string; project?: string }): VNode {
  const { client } = useSession();
  const listed = usePoll(
    (signal) => client.read<{ rollouts: Rollout[] }>(["jobs", name, "rollouts"], { project, signal }),
    5,
  );
  return (
    <Card title="Unfinished rollouts">
      <Loaded from={listed}>
        {({ rollouts }) => (
          <Table rows={rollouts} columns={COLUMNS} keyOf={(each) => each.name} empty="None" pageSize={10} />
        )}
      </Loaded>
    </Card>
  );
}

export function JobPage({ name, query }: { name: string; query: Route["query"] }): VNode {
  const { client, identity, may } = useSession();
  const { project } = query;
  const home = <Text of={project ?? identity.project} />;
  const [changes, setChanges] = useState(0);
  const polled = usePoll(
    async (signal) => {
      const countIn = async (state: string): Promise<number> =>
        (await client.read<Matches>(["search"], { query: { job: name, state, limit: 1 }, project, signal }))
          .matches;
      const [job, running, paused] = await Promise.all([
        client.read<Job>(["jobs", name], { project, signal }),
        countIn("running"),
        countIn("paused"),
      ]);
      return { job, running, paused };
    },
    3,
    [changes],
  );
  const samples = useHistory(polled.value);

  const change = (how: string) => async () => {
    await client.send("POST", ["jobs", name, how], { project });
    setChanges((before) => before + 1);
  };
  const actions = may("job.control") && (
    <>
      <Action name="Pause job" run={change("pause")} />
      <Action name="Resume job" run={change("resume")} />
      <Action
        name="Stop job"
        question="Stop this job?"
        run={change("stop")}
        warning={
          <>
            The rollouts of{" "}
            <b>
              <Text of={name} />
            </b>{" "}
            in the project <b>{home}</b> are cancelled, and all its sandboxes end and lose their disks.
            Results stay.
          </>
        }
      />
    </>
  );

  return (
    <Page
      title={name}
      parent={{ title: "Jobs", href: hrefOf(["jobs"], { project }) }}
      badge={
        <>
          <span class="quiet">in the project {home}</span>
          {polled.value?.job.paused && <Badge of="paused" />}
        </>
      }
      actions={actions}
    >
      <Loaded from={polled}>
        {({ job, running, paused }) => (
          <>
            {job.abandoned_at !== null && (
              <Notice tone="warn">
                No trainer is attached. Unless somebody comes, the job is abandoned at{" "}
                {dateAndTime(job.abandoned_at)}.
              </Notice>
            )}
            <div class="tiles">
              <Tile title="Running sandboxes" note={`${count(paused)} paused`}>
                {count(running)}
              </Tile>
              <Tile title="Running rollouts" note={`${count(job.queued)} queued`}>
                {count(job.running)}
              </Tile>
              <Tile title="Model calls" note="with no reply yet">
                {count(job.model_calls)}
              </Tile>
              <Tile title="Results" note="not acknowledged">
                {count(job.results)}
              </Tile>
              <Tile
                title="Trainer"
                note={
                  job.policy_version && (
                    <>
                      policy <Text of={job.policy_version} />
                    </>
                  )
                }
              >
                {job.has_trainer ? "Attached" : "None"}
              </Tile>
            </div>
            <div class="grid halves">
              <Chart
                title="Sandboxes"
                samples={samples}
                isStacked
                isWhole
                lines={[
                  { name: "running", color: "green", of: ({ value }) => value.running },
                  { name: "paused", color: "amber", of: ({ value }) => value.paused },
                ]}
              />
              <Chart
                title="Rollouts"
                samples={samples}
                isWhole
                lines={[
                  { name: "running", color: "green", of: ({ value }) => value.job.running },
                  { name: "queued", color: "blue", of: ({ value }) => value.job.queued },
                  { name: "model calls", color: "violet", of: ({ value }) => value.job.model_calls },
                ]}
              />
            </div>
            {job.running + job.queued > 0 && <Rollouts name={name} project={project} />}
            {job.results > 0 && may("log.read") && <Results name={name} project={project} />}
            <SandboxList key={changes} query={query} ofJob={name} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
