// The parts of docs/openapi.yaml that the console reads.

export type Right =
  | "sandbox.read"
  | "sandbox.exec"
  | "sandbox.download"
  | "sandbox.pause"
  | "sandbox.stop"
  | "log.read"
  | "job.control"
  | "image.read"
  | "project.read"
  | "node.read";

export interface Identity {
  principal: string;
  project: string;
  rights: string[];
  token: { job: string | null; expires_at: number } | null;
}

export interface ErrorBody {
  code: string;
  message: string;
  fault: "platform" | "request" | "sandbox";
  retryable: boolean;
}

export type State = "creating" | "running" | "paused" | "stopping" | "stopped" | "failed";
export type Counts = Record<string, number>;

interface SandboxBasics {
  id: string;
  state: State;
  backend: string;
  container_image: string;
  workspace: string | null;
  project: string;
  job: string | null;
  labels: Record<string, string>;
  node: string | null;
  created_at: number;
  ended_at: number | null;
  end_reason: string | null;
  end_message: string | null;
}

export interface Match extends SandboxBasics {
  memory_bytes: number | null;
  cpu_cores: number | null;
}

export interface Matches {
  matches: number;
  unanswered_nodes: number;
  sandboxes: Match[];
}

export interface Start {
  request_id: string | null;
  seconds: number;
  stages: Counts;
  stage: string | null;
  hindrance: string | null;
}

export interface Usage {
  memory_bytes: number;
  peak_memory_bytes: number;
  processes: number;
  cpu_seconds: number | null;
  swap_bytes: number;
  disk_bytes: number | null;
}

export interface Exit {
  exit_code: number;
  outcome: string;
}

export interface Sandbox extends SandboxBasics {
  toolkits: string[];
  principal: string;
  init_user: string;
  workdir: string;
  memory_limit_mb: number;
  cpu_cores_limit: number | null;
  disk_limit_mb: number | null;
  pids_limit: number;
  qos: string | null;
  gpu: string | null;
  ttl_running_stop: number;
  deadline: number | null;
  at_deadline: string;
  network_rules: Record<string, boolean>;
  protected_paths: string[];
  forked_from: string | null;
  machine: { agent: boolean } | null;
  main: { exit: Exit | null; error: ErrorBody | null } | null;
  start?: Start | null;
  usage: Usage | null;
  final_usage: Pick<Usage, "peak_memory_bytes" | "cpu_seconds"> | null;
}

export interface Changes {
  changes: { path: string; change: string; type: string | null; size: number | null }[];
  truncated: boolean;
}

export interface AuditEvent {
  kind: string;
  subject: string;
  detail: string;
  count: number;
}

export type Content = "input" | "stdout" | "stderr" | "output";

export interface LogEntry extends Partial<Record<Content | `${Content}_base64`, string>> {
  number: number;
  operation: string;
  key: string | null;
  at: number | null;
  duration: number | null;
  arguments: Record<string, unknown>;
  result: Record<string, unknown> | null;
  error: ErrorBody | null;
  dropped?: Counts;
}

export interface Figures {
  host: string;
  version: string;
  started_at: number;
  cores: number;
  memory_bytes: number;
  available_bytes: number;
  sandbox_memory_bytes: number;
  load: number;
  sandboxes: Record<"creating" | "running" | "paused" | "stopping", number>;
  queued: number;
  hindrance: string | null;
  starts: number;
  failed_starts: number;
  start_seconds: Counts;
  ends: Counts;
  requests: number;
  failures: Counts;
  fetched_bytes: number;
}

export interface NodeStatus {
  id: string;
  state: string;
  figures: Figures | null;
}

export interface Status {
  at: number;
  nodes: NodeStatus[];
}

export interface Job {
  name: string;
  project: string;
  paused: boolean;
  has_trainer: boolean;
  policy_version: string | null;
  queued: number;
  running: number;
  results: number;
  model_calls: number;
  abandoned_at: number | null;
}

export interface Rollout {
  name: string;
  state: string;
  sandbox: string | null;
  worker: string | null;
}

export interface RolloutResult {
  name: string;
  status: string;
  reward: number | null;
  error: ErrorBody | null;
  reason?: string;
  sandboxes: string[];
}

export type Amounts = Record<"sandboxes" | "cpu_cores" | "memory_mb" | "gpus" | "stored_bytes", number>;
export type Quota = Record<`max_${keyof Amounts}`, number | null>;

export interface Project {
  path: string;
  quota: Quota;
  effective_quota: Quota;
}

export interface ProjectUsage {
  project: string;
  used: Amounts;
  projects: { path: string; used: Amounts }[];
  principals: { principal: string; charged: Amounts; quota: Quota }[];
  jobs: { project: string; job: string; used: Amounts }[];
}

export interface Image {
  name: string;
  digest: string;
  created_at: number;
  size_bytes: number;
  layers: { digest: string; metadata_bytes: number; data_bytes: number; inodes: number }[];
  defaults: {
    env: string[];
    user: string | null;
    workdir: string | null;
    entrypoint: string[];
    cmd: string[];
  };
  platform: string | null;
  shared: boolean;
  kind: string;
  project: string;
}

export interface ImageCache {
  nodes: { node: string; layers: { digest: string; data_bytes: number; cached_bytes: number }[] }[];
}
