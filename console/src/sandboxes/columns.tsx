import type { ComponentChildren, VNode } from "preact";
import type { Match } from "../api/types";
import { bytes, count, NONE, optional } from "../text/format";
import { plain, Text } from "../text/Text";
import { JobLink, SandboxLink } from "../widgets/links";
import { Ago, Badge, Chips, labelTexts } from "../widgets/marks";
import type { Column } from "../widgets/Table";

function TwoLines({ first, second }: { first: ComponentChildren; second?: string | false | null }): VNode {
  return (
    <div class="two-lines">
      <span>{first}</span>
      {second && (
        <span class="quiet" title={plain(second)}>
          <Text of={second} most={200} />
        </span>
      )}
    </div>
  );
}

export function columnsFor(rows: Match[], ownProject: string, isOfJob: boolean): (Column<Match> | false)[] {
  const hasLive = rows.some(({ ended_at }) => ended_at === null);
  return [
    {
      title: "Sandbox",
      cell: ({ id, backend }) => (
        <TwoLines first={<SandboxLink id={id} />} second={backend !== "container" && backend} />
      ),
    },
    { title: "State", cell: ({ state }) => <Badge of={state} /> },
    rows.some(({ end_reason }) => end_reason) && {
      title: "Why it ended",
      kind: "wide",
      cell: ({ end_reason, end_message }) => <TwoLines first={end_reason ?? NONE} second={end_message} />,
    },
    {
      title: "Image",
      cell: ({ container_image, workspace }) => (
        <TwoLines first={<Text of={container_image} />} second={workspace} />
      ),
    },
    !isOfJob && {
      title: "Job",
      cell: ({ job, project }) => (
        <TwoLines
          first={job ? <JobLink name={job} project={project} /> : NONE}
          second={project !== ownProject && project}
        />
      ),
    },
    { title: "Labels", kind: "wide", cell: ({ labels }) => <Chips of={labelTexts(labels)} most={3} /> },
    hasLive && { title: "Memory", kind: "number", cell: ({ memory_bytes }) => optional(bytes, memory_bytes) },
    hasLive && { title: "Cores", kind: "number", cell: ({ cpu_cores }) => optional(count, cpu_cores) },
    { title: "Created", kind: "number", cell: ({ created_at }) => <Ago at={created_at} /> },
  ];
}
