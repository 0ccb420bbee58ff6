import type { VNode } from "preact";
import type { Amounts, Project, ProjectUsage, Quota } from "../api/types";
import { Chart } from "../charts/Chart";
import { useHistory } from "../hooks/history";
import { usePoll } from "../hooks/poll";
import { hrefOf } from "../hooks/route";
import { useSession } from "../hooks/session";
import { bytes, count, type Format, MIB } from "../text/format";
import { Text } from "../text/Text";
import { ProjectChoice } from "../widgets/inputs";
import { Card, Page, Tile } from "../widgets/layout";
import { Meter } from "../widgets/marks";
import { Loaded, Needs } from "../widgets/notices";
import { type Column, Table } from "../widgets/Table";

interface Resource {
  title: string;
  name: keyof Amounts;
  format: Format;
  unit: number;
}

const RESOURCES: Resource[] = [
  { title: "Sandboxes", name: "sandboxes", format: count, unit: 1 },
  { title: "CPU cores", name: "cpu_cores", format: count, unit: 1 },
  { title: "Memory", name: "memory_mb", format: bytes, unit: MIB },
  { title: "GPUs", name: "gpus", format: count, unit: 1 },
  { title: "Images", name: "stored_bytes", format: bytes, unit: 1 },
];
const CHARTED = RESOURCES.slice(0, 3);

interface Holder {
  name: string;
  used?: Amounts;
  quota?: Quota;
}

const usedBy = ({ used }: Holder, { name, unit }: Resource): number => (used?.[name] ?? 0) * unit;

function limitOf({ quota }: Holder, { name, unit }: Resource): number | null {
  const limit = quota?.[`max_${name}`];
  return limit == null ? null : limit * unit;
}

const METERS = RESOURCES.map((resource): Column<Holder> => ({
  title: resource.title,
  cell: (holder) => (
    <Meter used={usedBy(holder, resource)} limit={limitOf(holder, resource)} format={resource.format} />
  ),
}));

function holdersOf(
  usage: ProjectUsage,
  projects: Project[],
): { own: Holder; below: Holder[]; principals: Holder[] } {
  const used = new Map(usage.projects.map((each) => [each.path, each.used]));
  const all = projects.map(({ path, effective_quota }) => ({
    name: path,
    used: used.get(path),
    quota: effective_quota,
  }));
  return {
    own: { ...all.find(({ name }) => name === usage.project), name: usage.project, used: usage.used },
    below: all.filter(({ name }) => name !== usage.project),
    principals: usage.principals.map(({ principal, charged, quota }) => ({
      name: principal,
      used: charged,
      quota,
    })),
  };
}

function Quotas({ project }: { project: string }): VNode {
  const { client } = useSession();
  const polled = usePoll(async (signal) => {
    const [usage, { projects }] = await Promise.all([
      client.read<ProjectUsage>(["projects", project, "usage"], { signal }),
      client.read<{ projects: Project[] }>(["projects"], { query: { path: project }, signal }),
    ]);
    return holdersOf(usage, projects);
  }, 3);
  const samples = useHistory(polled.value?.own);
  const keyOf = ({ name }: Holder): string => name;
  return (
    <Loaded from={polled}>
      {({ own, below, principals }) => (
        <>
          <div class="tiles">
            {RESOURCES.map((resource) => {
              const limit = limitOf(own, resource);
              return (
                <Tile
                  title={resource.title}
                  note={limit === null ? "no quota" : `of ${resource.format(limit)}`}
                >
                  {resource.format(usedBy(own, resource))}
                </Tile>
              );
            })}
          </div>
          <div class="grid thirds">
            {CHARTED.map((resource) => (
              <Chart
                title={resource.title}
                note={resource.name === "sandboxes" ? undefined : "sum of limits"}
                samples={samples}
                format={resource.format}
                isWhole
                lines={[
                  { name: "in use", color: "blue", of: ({ value }) => usedBy(value, resource) },
                  { name: "quota", color: "red", isLimit: true, of: ({ value }) => limitOf(value, resource) },
                ]}
              />
            ))}
          </div>
          <Card title="Projects under it" note="each with those under it, and the least quota that binds it">
            <Table
              rows={below}
              keyOf={keyOf}
              empty="No subprojects"
              columns={[
                {
                  title: "Project",
                  kind: "wide",
                  cell: ({ name }) => (
                    <a href={hrefOf(["quotas"], { project: name })}>
                      <Text of={name} />
                    </a>
                  ),
                },
                ...METERS,
              ]}
            />
          </Card>
          <Card title="Principals" note="each with what was made by tokens that came from it">
            <Table
              rows={principals}
              keyOf={keyOf}
              empty="Nobody has anything in use"
              columns={[
                { title: "Principal", kind: "wide", cell: ({ name }) => <Text of={name} /> },
                ...METERS,
              ]}
            />
          </Card>
        </>
      )}
    </Loaded>
  );
}

export function QuotasPage({ project }: { project?: string }): VNode {
  return (
    <Page title="Quotas" actions={<ProjectChoice project={project} />}>
      <Needs right="project.read">
        <Quotas key={project} project={project ?? "-"} />
      </Needs>
    </Page>
  );
}
