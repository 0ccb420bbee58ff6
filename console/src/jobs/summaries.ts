import type { Amounts, Job, Matches, ProjectUsage } from "../api/types";
import type { Session } from "../hooks/session";

export interface JobSummary {
  name: string;
  project: string;
  /** Only a job that has had a trainer or a rollout has this. */
  info?: Job;
  /** Only one with live sandboxes, to a token that may read the project. */
  used?: Amounts;
}

export const keyOfJob = ({ project, name }: JobSummary): string => `${project} ${name}`;

async function jobsWithSandboxes(
  { client, may }: Session,
  project: string | undefined,
  signal: AbortSignal,
): Promise<JobSummary[]> {
  if (may("project.read")) {
    const usage = await client.read<ProjectUsage>(["projects", project ?? "-", "usage"], { signal });
    return usage.jobs.flatMap(({ job, project, used }) => (job ? { name: job, project, used } : []));
  }
  const newest = await client.read<Matches>(["search"], { query: { limit: 200 }, project, signal });
  return newest.sandboxes.flatMap(({ job, project }) => (job ? { name: job, project } : []));
}

/** A job is only a name on sandboxes until it has rollouts, so no one call lists all. */
export async function summariseJobs(
  session: Session,
  project: string | undefined,
  signal: AbortSignal,
): Promise<JobSummary[]> {
  const [{ jobs }, named] = await Promise.all([
    session.client.read<{ jobs: Job[] }>(["jobs"], { project, signal }),
    jobsWithSandboxes(session, project, signal),
  ]);
  const all = new Map<string, JobSummary>();
  for (const job of [...named, ...jobs.map((info) => ({ name: info.name, project: info.project, info }))])
    all.set(keyOfJob(job), { ...all.get(keyOfJob(job)), ...job });
  return [...all.values()].sort((one, other) => keyOfJob(one).localeCompare(keyOfJob(other)));
}
