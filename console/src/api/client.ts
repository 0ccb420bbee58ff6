import type { ErrorBody } from "./types";

const READ_PATIENCE_MS = 60_000;
const PASSING_STATUSES = [408, 429];

export class Failure extends Error {
  constructor(
    readonly code: string,
    message: string,
    readonly isRetryable = false,
    readonly requestId: string | null = null,
  ) {
    super(message);
  }

  static told({ code, message, retryable }: ErrorBody, requestId: string | null = null): Failure {
    // A new sandbox may fare better, but a lost one never comes back.
    return new Failure(code, message, retryable && code !== "sandbox_lost", requestId);
  }

  static of(error: unknown): Failure {
    return error instanceof Failure ? error : new Failure("unreadable", String(error));
  }
}

/** For a fetch or a read of its body. Browsers tell no more of a connection that failed or broke. */
export function overNetwork<T>(transfer: Promise<T>): Promise<T> {
  return transfer.catch(() => Promise.reject(new Failure("unreachable", "dsec does not answer", true)));
}

/** Also ends after a while, since a connection that died in silence would stop a page's polling for good. */
export function withPatience(signal?: AbortSignal): AbortSignal {
  const patience = AbortSignal.timeout(READ_PATIENCE_MS);
  return signal ? AbortSignal.any([signal, patience]) : patience;
}

export type Query = Record<string, string | number | boolean | null | undefined>;

export interface Options {
  query?: Query;
  json?: object;
  body?: BodyInit;
  headers?: Record<string, string>;
  project?: string;
  signal?: AbortSignal;
  /** Lets the request outlive the page. */
  keepalive?: boolean;
}

export function queryString(query: Query): string {
  const pairs = Object.entries(query)
    .filter(([, value]) => value != null && value !== "")
    .map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`);
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

function segment(name: string): string {
  // A browser resolves these however they are escaped, and would call another route.
  if (name === "." || name === "..")
    throw new Failure("invalid_argument", `a browser can't ask for "${name}"`);
  return encodeURIComponent(name);
}

async function failureOf(response: Response): Promise<Failure> {
  const body = (await response.json().catch(() => null)) as ErrorBody | null;
  if (typeof body?.code !== "string")
    return new Failure(
      "unreachable",
      `a proxy answered with ${response.status}`,
      response.status >= 500 || PASSING_STATUSES.includes(response.status),
    );
  return Failure.told(body, response.headers.get("X-Request-Id"));
}

/** Calls the API at the page's own address. A path is its parts after `v1`. */
export class Client {
  constructor(
    private readonly token: string,
    private readonly onTokenRefused: (failure: Failure) => void = () => {},
  ) {}

  async send(method: string, path: string[], options: Options = {}): Promise<Response> {
    const { query = {}, json, body, project, signal, keepalive } = options;
    const headers: Record<string, string> = { ...options.headers, Authorization: `Bearer ${this.token}` };
    if (json) headers["Content-Type"] = "application/json";
    if (project) headers["Dsec-Project"] = project;
    try {
      const response = await overNetwork(
        fetch(`v1/${path.map(segment).join("/")}${queryString(query)}`, {
          method,
          headers,
          signal,
          keepalive,
          body: json ? JSON.stringify(json) : body,
          cache: "no-store",
          redirect: "error",
        }),
      );
      if (response.ok) return response;
      throw await failureOf(response);
    } catch (error) {
      const failure = Failure.of(error);
      if (failure.code === "unauthenticated") this.onTokenRefused(failure);
      throw failure;
    }
  }

  async read<T>(path: string[], options: Options = {}): Promise<T> {
    const response = await this.send("GET", path, { ...options, signal: withPatience(options.signal) });
    return JSON.parse(await overNetwork(response.text())) as T;
  }
}

/** For a process or a writer. `crypto.randomUUID` is missing over plain HTTP. */
export function uniqueName(): string {
  return `console-${Array.from(crypto.getRandomValues(new Uint32Array(2)), (part) => part.toString(36)).join("")}`;
}
