import uPlot from "uplot";
import { bytes, clock, duration, type Format } from "../text/format";

export interface Look {
  lines: { color: string; isLimit?: boolean }[];
  format: Format;
  isStacked: boolean;
  isWhole: boolean;
  onCursor: (index: number | null) => void;
}

const HEIGHT = 156;
const LEAST_SECONDS = 60;
const BINARY_STEPS = Array.from({ length: 54 }, (_, power) => 2 ** power);
const DECIMAL_STEPS = Array.from({ length: 16 }, (_, power) =>
  [1, 2, 5].map((step) => Number(`${step}e${power - 4}`)),
).flat();
const WHOLE_STEPS = DECIMAL_STEPS.filter((step) => step >= 1);

/** An empty plot of time, in the colours that the style sheet now has. */
export function createPlot(element: HTMLElement, look: Look): uPlot {
  const style = getComputedStyle(element);
  const colorOf = (name: string): string => style.getPropertyValue(`--${name}`).trim();
  const axis: uPlot.Axis = {
    stroke: colorOf("quiet"),
    font: `11px ${style.fontFamily}`,
    ticks: { show: false },
    gap: 6,
  };
  const isBytes = look.format === bytes;
  const leastTop = isBytes ? 1024 : look.isWhole ? 2 : look.format === duration ? 0.001 : 0.1;
  const series = look.lines.map(({ color: name, isLimit }): uPlot.Series => ({
    stroke: colorOf(name),
    fill: isLimit ? undefined : colorOf(name) + (look.isStacked ? "59" : "14"),
    dash: isLimit ? [4, 4] : undefined,
    width: look.isStacked ? 1 : 1.5,
    points: { show: true, size: 4, fill: colorOf(name), filter: lonePoints },
  }));
  return new uPlot(
    {
      width: element.clientWidth,
      height: HEIGHT,
      padding: [8, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false }, points: { size: 6 } },
      hooks: { setCursor: [(plot) => look.onCursor(plot.cursor.idx ?? null)] },
      scales: {
        x: { range: (plot) => timeRange(plot.data[0]) },
        y: { range: (_, __, most) => [0, Math.max(1.15 * (most ?? 0), leastTop)] },
      },
      axes: [
        { ...axis, size: 24, space: 90, grid: { show: false }, values: (_, times) => times.map(clock) },
        {
          ...axis,
          size: isBytes || look.format === duration ? 64 : 52,
          space: 22,
          grid: { stroke: colorOf("line"), width: 1 },
          incrs: isBytes ? BINARY_STEPS : look.isWhole ? WHOLE_STEPS : DECIMAL_STEPS,
          values: (_, values) => values.map(look.format),
        },
      ],
      // The first is drawn last, and so lies on top.
      series: [{}, ...series.reverse()],
      bands: look.isStacked ? series.slice(1).map((_, index) => ({ series: [index + 1, index + 2] })) : [],
    },
    [[], ...series.map(() => [])],
    element,
  );
}

function timeRange(times: ArrayLike<number>): [number, number] {
  const last = times[times.length - 1] ?? Date.now() / 1000;
  return [Math.min(times[0] ?? last, last - LEAST_SECONDS), last];
}

/** Those with a gap on both sides, which no line would show. */
function lonePoints(plot: uPlot, series: number): number[] {
  const values = Array.from(plot.data[series] ?? []);
  return values.flatMap((value, at) =>
    value != null && values[at - 1] == null && values[at + 1] == null ? [at] : [],
  );
}

export type Values = (number | null)[];

export function showValues(plot: uPlot, times: number[], rows: Values[], isStacked: boolean): void {
  const drawn: Values[] = [];
  for (const row of rows) {
    const below = isStacked ? drawn.at(-1) : undefined;
    drawn.push(row.map((value, index) => (value === null ? null : value + (below?.[index] ?? 0))));
  }
  plot.setData([times, ...drawn.reverse()]);
}
