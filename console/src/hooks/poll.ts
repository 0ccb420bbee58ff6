import { useEffect, useRef, useState } from "preact/hooks";
import { Failure } from "../api/client";
import { sleep, untilVisible } from "../api/waiting";

export interface Polled<T> {
  /** The latest that was loaded, which stays through a failure and while the next loads. */
  value?: T;
  failure?: Failure;
  isLoading: boolean;
  reload(): void;
}

/** Seconds until the next load, or null for none. */
type Pace<T> = number | null | ((value: T) => number | null);

const RETRY_SECONDS = 2;
const AFTER_REFUSAL_SECONDS = 30;
// An answer that takes long is dear to the node, so a page asks for a fifth of the time at most.
const REST_FOR_EACH_SECOND = 4;

/** Loads at once and whenever the inputs change, then at that pace, and never in a hidden tab. */
export function usePoll<T>(
  load: (signal: AbortSignal) => Promise<T>,
  pace: Pace<T>,
  inputs: unknown[] = [],
): Polled<T> {
  const [state, setState] = useState<Omit<Polled<T>, "reload">>({ isLoading: true });
  const [reloads, setReloads] = useState(0);
  const latest = useRef({ load, pace });
  latest.current = { load, pace };

  useEffect(() => {
    const stop = new AbortController();
    const { signal } = stop;

    async function loadOnce(): Promise<number | null> {
      const { load, pace } = latest.current;
      const began = performance.now();
      try {
        const value = await load(signal);
        if (!signal.aborted) setState({ value, isLoading: false });
        const seconds = typeof pace === "function" ? pace(value) : pace;
        const rest = (REST_FOR_EACH_SECOND * (performance.now() - began)) / 1000;
        return seconds === null ? null : Math.max(seconds, rest);
      } catch (error) {
        const failure = Failure.of(error);
        if (!signal.aborted) setState(({ value }) => ({ value, failure, isLoading: false }));
        if (failure.isRetryable) return RETRY_SECONDS;
        return pace === null ? null : AFTER_REFUSAL_SECONDS;
      }
    }

    async function run(): Promise<void> {
      for (await untilVisible(signal); !signal.aborted; await untilVisible(signal)) {
        const seconds = await loadOnce();
        if (seconds === null) return;
        await sleep(1000 * seconds, signal);
      }
    }

    setState((old) => ({ ...old, isLoading: true }));
    void run();
    return () => stop.abort();
  }, [reloads, ...inputs]);

  return { ...state, reload: () => setReloads((count) => count + 1) };
}
