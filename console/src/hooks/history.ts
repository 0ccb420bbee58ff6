import { useEffect, useState } from "preact/hooks";

export interface Sample<T> {
  /** Unix seconds, by the browser's clock. */
  at: number;
  value: T;
}

export const HISTORY_SECONDS = 600;

/** The last minutes of a polled value. A node keeps no history, so this begins when the page opens. */
export function useHistory<T>(value: T | undefined): Sample<T>[] {
  const [samples, setSamples] = useState<Sample<T>[]>([]);
  useEffect(() => {
    if (value === undefined) return;
    const at = Date.now() / 1000;
    setSamples((old) => [
      ...old.filter((each) => each.at > at - HISTORY_SECONDS && each.at < at),
      { at, value },
    ]);
  }, [value]);
  return samples;
}
