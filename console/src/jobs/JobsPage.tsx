import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Chart, linesOfLargest } from "../charts/Chart";
import { useHistory } from "../hooks/history";
import { usePoll } from "../hooks/poll";
import { useSession } from "../hooks/session";
import { count, mebibytes, NONE, optional, sum } from "../text/format";
import { plain, Text } from "../text/Text";
import { hasWords, ProjectChoice, SearchBox } from "../widgets/inputs";
import { Page } from "../widgets/layout";
import { JobLink } from "../widgets/links";
import { Badge } from "../widgets/marks";
import { Loaded, Needs } from "../widgets/notices";
import { type Column, Table } from "../widgets/Table";
import { type JobSummary, keyOfJob, summariseJobs } from "./summaries";

const COLUMNS: Column<JobSummary>[] = [
  { title: "Job", kind: "wide", cell: ({ name, project }) => <JobLink name={name} project={project} /> },
  { title: "Project", cell: ({ project }) => <Text of={project} /> },
  {
    title: "Trainer",
    cell: ({ info }) =>
      !info ? (
        NONE
      ) : info.paused ? (
        <Badge of="job paused" tone="warn" />
      ) : info.has_trainer ? (
        <Badge of="attached" tone="good" />
      ) : (
        <Badge of="none" />
      ),
  },
  { title: "Sandboxes", kind: "number", cell: ({ used }) => optional(count, used?.sandboxes) },
  { title: "Memory limits", kind: "number", cell: ({ used }) => optional(mebibytes, used?.memory_mb) },
  { title: "Rollouts running", kind: "number", cell: ({ info }) => optional(count, info?.running) },
  { title: "Queued", kind: "number", cell: ({ info }) => optional(count, info?.queued) },
  { title: "Results", kind: "number", cell: ({ info }) => optional(count, info?.results) },
];

function Jobs({ project }: { project?: string }): VNode {
  const session = useSession();
  const [wanted, setWanted] = useState("");
  const jobs = usePoll((signal) => summariseJobs(session, project, signal), 3);
  const samples = useHistory(jobs.value);
  const sandboxesOf = (job?: JobSummary): number => job?.used?.sandboxes ?? 0;
  const rollouts =
    (field: "running" | "queued") =>
    ({ value }: { value: JobSummary[] }) =>
      sum(value.map(({ info }) => info?.[field] ?? 0));
  return (
    <Loaded from={jobs}>
      {(all) => (
        <>
          <div class="grid halves">
            {session.may("project.read") && (
              <Chart<JobSummary[]>
                title="Sandboxes"
                note="of the largest jobs"
                samples={samples}
                isWhole
                lines={linesOfLargest(all, sandboxesOf, (job) => ({
                  name: plain(
                    all.some((each) => each !== job && each.name === job.name)
                      ? `${job.name} in ${job.project}`
                      : job.name,
                  ),
                  of: ({ value }) =>
                    sandboxesOf(value.find((each) => each.name === job.name && each.project === job.project)),
                }))}
              />
            )}
            <Chart
              title="Rollouts"
              samples={samples}
              isWhole
              isStacked
              lines={[
                { name: "running", color: "green", of: rollouts("running") },
                { name: "queued", color: "blue", of: rollouts("queued") },
              ]}
            />
          </div>
          <div class="toolbar">
            <SearchBox label="Filter by name or project" value={wanted} onChange={setWanted} />
          </div>
          <div class="card">
            <Table
              rows={all.filter((job) => hasWords(keyOfJob(job), wanted))}
              columns={COLUMNS}
              keyOf={keyOfJob}
              empty="No jobs"
            />
          </div>
        </>
      )}
    </Loaded>
  );
}

export function JobsPage({ project }: { project?: string }): VNode {
  return (
    <Page title="Jobs" actions={<ProjectChoice project={project} />}>
      <Needs right="sandbox.read">
        <Jobs key={project} project={project} />
      </Needs>
    </Page>
  );
}
