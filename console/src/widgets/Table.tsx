import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { count } from "../text/format";
import { Empty } from "./layout";

export interface Column<T> {
  title: string;
  cell: (row: T) => ComponentChildren;
  /** A `wide` one is cut to the room that the others leave, and a `wrapped` one takes more lines. */
  kind?: "number" | "wide" | "wrapped";
}

interface TableProps<T> {
  rows: T[];
  columns: (Column<T> | false)[];
  keyOf: (row: T) => string;
  empty: string;
  pageSize?: number;
}

interface PagerProps {
  offset: number;
  size: number;
  total: number;
  lastOffset?: number;
  onMove: (offset: number) => void;
}

export function Pager({ offset, size, total, lastOffset = total - 1, onMove }: PagerProps): VNode | null {
  if (total <= size && offset === 0) return null;
  const last = Math.max(0, Math.floor(Math.min(lastOffset, total - 1) / size) * size);
  const button = (name: string, to: number, isOff: boolean): VNode => (
    <button disabled={isOff} onClick={() => onMove(to)}>
      {name}
    </button>
  );
  return (
    <footer class="pager">
      <span class="quiet">
        {count(Math.min(offset + 1, total))}–{count(Math.min(offset + size, total))} of {count(total)}
      </span>
      {button("First", 0, offset === 0)}
      {button("Previous", Math.max(0, offset - size), offset === 0)}
      {button("Next", offset + size, offset >= last)}
      {button("Last", last, offset === last)}
    </footer>
  );
}

/** One page of the rows, so that no list is too long to draw. */
export function usePage<T>(rows: T[], size: number): [T[], VNode] {
  const [wanted, setWanted] = useState(0);
  const offset = wanted < rows.length ? wanted : 0;
  return [
    rows.slice(offset, offset + size),
    <Pager offset={offset} size={size} total={rows.length} onMove={setWanted} />,
  ];
}

export function Table<T>({ rows, columns, keyOf, empty, pageSize = 50 }: TableProps<T>): VNode {
  const [page, pager] = usePage(rows, pageSize);
  if (rows.length === 0) return <Empty title={empty} />;
  const shown = columns.filter((column) => column !== false);
  return (
    <>
      <div class="table">
        <table>
          <thead>
            <tr>
              {shown.map(({ title, kind }) => (
                <th scope="col" class={kind}>
                  {title}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {page.map((row) => (
              <tr key={keyOf(row)}>
                {shown.map(({ cell, kind }) => (
                  <td class={kind}>{cell(row)}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {pager}
    </>
  );
}
