import { type Client, overNetwork, uniqueName, withPatience } from "../api/client";
import { isPaused } from "../api/pause";
import { persist, sleep, untilVisible } from "../api/waiting";
import { MIB } from "../text/format";
import { enqueue, type Input } from "./inputs";

// The sandbox's log keeps every picture, and one that is full drops what the agent does.
export const MOST_BYTES = 8 * MIB;
const FRAME_MS = 1000;

export type Halt = "paused" | "spent" | "closed";

/** Follows a full VM's screen, and passes inputs on between the pictures. */
export class RemoteScreen {
  private readonly queue: Input[] = [];
  private rest = new AbortController();

  constructor(
    private readonly client: Client,
    private readonly sandbox: string,
  ) {}

  give(input: Input): void {
    enqueue(this.queue, input);
    this.rest.abort();
  }

  /** Only its first picture may end a pause. `onReach` is told whether the picture is current. */
  async follow(
    canvas: HTMLCanvasElement,
    signal: AbortSignal,
    onReach: (isReached: boolean) => void,
  ): Promise<Halt> {
    const headers = { "Dsec-Call": uniqueName() }; // So that they make one step of the trajectory.
    let spent = 0;
    let isCurrent = false;
    const takePicture = async (): Promise<Blob | null> => {
      if (spent > 0 && (await isPaused(this.client, this.sandbox, signal))) return null;
      if (isCurrent) await this.sendInputs(signal);
      const options = { headers, signal: withPatience(signal) };
      return overNetwork(
        (await this.client.send("GET", ["sandboxes", this.sandbox, "screen"], options)).blob(),
      );
    };
    while (!signal.aborted && spent < MOST_BYTES) {
      const picture = await persist(
        () =>
          takePicture().catch((error) => {
            onReach((isCurrent = false));
            throw error;
          }),
        signal,
      );
      if (!picture) return "paused";
      if (!isCurrent) this.queue.length = 0; // They were aimed at an old picture.
      onReach((isCurrent = true));
      spent += picture.size;
      await draw(picture, canvas);
      this.rest = new AbortController();
      if (this.queue.length === 0) await sleep(FRAME_MS, AbortSignal.any([signal, this.rest.signal]));
      await untilVisible(signal);
    }
    return signal.aborted ? "closed" : "spent";
  }

  /** None is repeated: after a lost connection it would meet another screen than it was meant for. */
  private async sendInputs(signal: AbortSignal): Promise<void> {
    for (const json of this.queue.splice(0))
      await this.client.send("POST", ["sandboxes", this.sandbox, "input"], {
        json,
        signal: withPatience(signal),
      });
  }
}

async function draw(picture: Blob, canvas: HTMLCanvasElement): Promise<void> {
  const bitmap = await createImageBitmap(picture);
  Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
  canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
  bitmap.close();
}
