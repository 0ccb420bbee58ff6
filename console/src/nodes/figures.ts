// Sums and rates over the nodes' figures.

import type { Counts, Figures, Status } from "../api/types";
import type { Line } from "../charts/Chart";
import type { Sample } from "../hooks/history";
import { sum } from "../text/format";

export type Figure = (figures: Figures) => number;

const answersOf = (status: Status): Figures[] => status.nodes.flatMap(({ figures }) => figures ?? []);

export const total = (status: Status, figure: Figure): number => sum(answersOf(status).map(figure));

export function totals(status: Status, counts: (figures: Figures) => Counts): Counts {
  const sums: Counts = {};
  for (const [name, value] of answersOf(status).flatMap((figures) => Object.entries(counts(figures))))
    sums[name] = (sums[name] ?? 0) + value;
  return sums;
}

/** A node that has restarted or was away counts as nothing, since its counters don't compare. */
export function growth(now: Status, before: Status, figure: Figure): number {
  return sum(
    now.nodes.map(({ id, figures }, index) => {
      const beside = before.nodes[index];
      const old = (beside?.id === id ? beside : before.nodes.find((node) => node.id === id))?.figures;
      return figures && old?.started_at === figures.started_at
        ? Math.max(0, figure(figures) - figure(old))
        : 0;
    }),
  );
}

export function level(figure: Figure): Line<Status>["of"] {
  return ({ value }) => (answersOf(value).length > 0 ? total(value, figure) : null);
}

export function rate(figure: Figure): Line<Status>["of"] {
  return (now, before) => before && growth(now.value, before.value, figure) / (now.at - before.at);
}

export function meanOfStarts(figure: Figure): Line<Status>["of"] {
  return (now, before) => {
    const starts = before && growth(now.value, before.value, ({ starts }) => starts);
    return starts ? growth(now.value, before.value, figure) / starts : null;
  };
}

export const onlyNode = (status: Status, id: string): Status => ({
  ...status,
  nodes: status.nodes.filter((node) => node.id === id),
});

export const samplesOfNode = (samples: Sample<Status>[], id: string): Sample<Status>[] =>
  samples.map(({ at, value }) => ({ at, value: onlyNode(value, id) }));

export const liveSandboxes: Figure = ({ sandboxes }) => sum(Object.values(sandboxes));
export const usedMemory: Figure = ({ memory_bytes, available_bytes }) =>
  Math.max(0, memory_bytes - available_bytes);
export const startSeconds: Figure = ({ start_seconds }) => sum(Object.values(start_seconds));
