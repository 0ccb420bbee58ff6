import { type Client, Failure, type Options, uniqueName, withPatience } from "../api/client";
import { isPaused } from "../api/pause";
import { framesOf } from "../api/streams";
import type { Exit } from "../api/types";
import { persist, sleep } from "../api/waiting";

export interface Size {
  rows: number;
  columns: number;
}

// For a shell whose browser died without a word.
const LIFETIME_SECONDS = 12 * 3600;
// A program can make a terminal answer questions faster than it reads the answers.
const MOST_UNSENT_BYTES = 1 << 20;
const PAUSE_CHECK_MS = 2000;

/** An interactive shell in a sandbox. Each call is safe to repeat, so it goes on through a restart of the node. */
export class RemoteShell {
  readonly id = uniqueName();
  private readonly stop = new AbortController();
  private started?: Promise<unknown>;
  private closed?: Promise<void>;
  private unsent: number[] = [];
  private sentBytes = 0;
  private readBytes = 0;
  private isSending = false;
  private resized: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly client: Client,
    private readonly sandbox: string,
  ) {}

  /** Gives its exit, or null once it is closed. Output waits for `show`, which so holds a flood back. */
  async run(size: Size, show: (bytes: Uint8Array) => Promise<void>): Promise<Exit | null> {
    const json = { id: this.id, tty: true, timeout: LIFETIME_SECONDS, ...size };
    let tries = 0;
    if (this.stop.signal.aborted) return null;
    try {
      this.started = persist(
        () =>
          this.client.send("POST", ["sandboxes", this.sandbox, "processes"], {
            json,
            query: { resume: tries++ > 0 },
          }),
        this.stop.signal,
      );
      await this.started;
      return await this.repeat(() => this.read(show));
    } catch (error) {
      if (this.stop.signal.aborted) return null;
      throw Failure.of(error);
    }
  }

  write(bytes: Uint8Array): void {
    if (this.unsent.length > MOST_UNSENT_BYTES) return;
    for (const byte of bytes) this.unsent.push(byte);
    // What makes a write fail ends `run` too, which tells of it.
    if (!this.isSending) this.sendInput().catch(() => {});
  }

  resize(size: Size): void {
    this.resized = this.resized
      .then(() => this.untilRunning())
      .then(() => this.repeat(() => this.call("POST", ["resize"], { json: size })))
      .catch(() => {});
  }

  /** Kills it with all that it started. */
  close(): Promise<void> {
    this.stop.abort();
    return (this.closed ??= this.kill().catch(() => {}));
  }

  /** For a page that is going, and can wait for nothing. */
  abandon(): void {
    this.stop.abort();
    this.closed ??= this.call("DELETE", [], { keepalive: true, signal: undefined }).then(
      () => {},
      () => {},
    );
  }

  private async kill(): Promise<void> {
    await this.started?.catch(() => {});
    await this.untilRunning(withPatience);
    const patience = withPatience();
    await persist(() => this.call("DELETE", [], { keepalive: true, signal: patience }), patience);
  }

  private call(method: string, path: string[], options: Options): Promise<Response> {
    return this.client.send(method, ["sandboxes", this.sandbox, "processes", this.id, ...path], {
      signal: this.stop.signal,
      ...options,
    });
  }

  /** Only typing may end a pause. A repeat, a new size or the kill waits it out. */
  private async untilRunning(nextSignal = (): AbortSignal => this.stop.signal): Promise<void> {
    for (;;) {
      const signal = nextSignal();
      if (!(await persist(() => isPaused(this.client, this.sandbox, signal), signal))) return;
      await sleep(PAUSE_CHECK_MS, signal);
    }
  }

  private repeat<T>(call: () => Promise<T>): Promise<T> {
    let tries = 0;
    return persist(async () => {
      await (tries++ === 0 ? this.started : this.untilRunning());
      return call();
    }, this.stop.signal);
  }

  private async read(show: (bytes: Uint8Array) => Promise<void>): Promise<Exit | null> {
    const query = { stdout_offset: this.readBytes, reader: "console" };
    for await (const frame of framesOf(await this.call("GET", ["output"], { query }))) {
      if (frame.kind === "output") {
        this.readBytes += frame.bytes.length;
        await show(frame.bytes);
      } else if (frame.kind === "preface") {
        this.readBytes = (frame.json as { stdout_offset: number }).stdout_offset;
      } else {
        return frame.json as Exit;
      }
    }
    return null;
  }

  private async sendInput(): Promise<void> {
    this.isSending = true;
    try {
      while (this.unsent.length > 0) {
        const body = Uint8Array.from(this.unsent.splice(0));
        await this.repeat(() =>
          this.call("POST", ["stdin"], { body, query: { writer: "console", offset: this.sentBytes } }),
        );
        this.sentBytes += body.length;
      }
    } finally {
      this.isSending = false;
    }
  }
}
