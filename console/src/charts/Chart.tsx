import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type uPlot from "uplot";
import { useIsDark } from "../hooks/dark";
import type { Sample } from "../hooks/history";
import { clock, count, type Format, optional } from "../text/format";
import { Card } from "../widgets/layout";
import { createPlot, showValues } from "./plot";

export interface Line<T> {
  name: string;
  color: string;
  isLimit?: boolean;
  /** `before` is the previous sample, for rates. There is none after a gap. */
  of: (now: Sample<T>, before: Sample<T> | undefined) => number | null | undefined;
}

const PALETTE = ["blue", "green", "violet", "amber", "teal", "pink"];
export const MOST_LINES = PALETTE.length;

/** A line for each of the few largest. They keep their order, and so their colours, as they overtake each other. */
export function linesOfLargest<Item, T>(
  items: Item[],
  sizeOf: (item: Item) => number,
  lineOf: (item: Item) => Omit<Line<T>, "color">,
): Line<T>[] {
  const largest = new Set(items.toSorted((one, other) => sizeOf(other) - sizeOf(one)).slice(0, MOST_LINES));
  return items
    .filter((item) => largest.has(item))
    .map((item, index) => ({ ...lineOf(item), color: PALETTE[index] ?? "grey" }));
}

interface ChartProps<T> {
  title: string;
  note?: string;
  samples: Sample<T>[];
  lines: Line<T>[];
  format?: Format;
  isStacked?: boolean;
  isWhole?: boolean;
}

// No line is drawn across a time in which the tab was hidden, or the node away.
const GAP_SECONDS = 20;

function withGaps<T>(samples: Sample<T>[]): (Sample<T> | number)[] {
  return samples.flatMap((sample, index) =>
    sample.at - (samples[index - 1] ?? sample).at > GAP_SECONDS ? [sample.at - 1, sample] : [sample],
  );
}

export function Chart<T>({
  title,
  note,
  samples,
  lines,
  format = count,
  isStacked = false,
  isWhole = false,
}: ChartProps<T>): VNode {
  const element = useRef<HTMLDivElement>(null);
  const [plot, setPlot] = useState<uPlot>();
  const [cursor, setCursor] = useState<number | null>(null);
  const identity = JSON.stringify(lines.map(({ name, color }) => [name, color]));

  const { times, rows } = useMemo(() => {
    const points = withGaps(samples);
    const sampleAt = (index: number): Sample<T> | undefined => {
      const point = points[index];
      return typeof point === "number" ? undefined : point;
    };
    return {
      times: points.map((point) => (typeof point === "number" ? point : point.at)),
      rows: lines.map(({ of }) =>
        points.map((point, index) =>
          typeof point === "number" ? null : (of(point, sampleAt(index - 1)) ?? null),
        ),
      ),
    };
  }, [samples, identity]);

  useLayoutEffect(() => {
    const box = element.current;
    if (!box) return;
    const made = createPlot(box, { lines, format, isStacked, isWhole, onCursor: setCursor });
    const sizes = new ResizeObserver(() => made.setSize({ width: box.clientWidth, height: made.height }));
    sizes.observe(box);
    setPlot(made);
    return () => {
      sizes.disconnect();
      made.destroy();
    };
  }, [useIsDark(), identity]);

  useLayoutEffect(() => {
    if (plot?.series.length === rows.length + 1) showValues(plot, times, rows, isStacked);
  }, [plot, rows]);

  const pointedAt = cursor === null ? undefined : times[cursor];
  return (
    <Card title={title} note={pointedAt === undefined ? note : clock(pointedAt)}>
      <div class="plot" ref={element} aria-hidden="true" />
      <ul class="legend">
        {lines.map(({ name, color }, index) => (
          <li key={name}>
            <i style={{ background: `var(--${color})` }} />
            {name} <b>{optional(format, rows[index]?.at(cursor ?? -1))}</b>
          </li>
        ))}
      </ul>
    </Card>
  );
}
