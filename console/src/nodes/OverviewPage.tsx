import type { VNode } from "preact";
import { hrefOf } from "../hooks/route";
import { count, plural } from "../text/format";
import { Page } from "../widgets/layout";
import { Loaded, Needs } from "../widgets/notices";
import { Dashboard } from "./Dashboard";
import type { Watch } from "./status";

export function OverviewPage({ status, samples }: Watch): VNode {
  const nodes = status.value?.nodes ?? [];
  const ready = nodes.filter(({ state }) => state === "ready").length;
  return (
    <Page
      title="Overview"
      actions={
        status.value && (
          <a href={hrefOf(["nodes"])}>
            {count(ready)} of {plural(nodes.length, "node")} ready
          </a>
        )
      }
    >
      <Needs right="node.read">
        <Loaded from={status}>{(value) => value && <Dashboard status={value} samples={samples} />}</Loaded>
      </Needs>
    </Page>
  );
}
