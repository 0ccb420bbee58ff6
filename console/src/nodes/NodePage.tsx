import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { hrefOf } from "../hooks/route";
import { since } from "../text/format";
import { Text } from "../text/Text";
import { Empty, Page } from "../widgets/layout";
import { Badge } from "../widgets/marks";
import { Loaded, Needs } from "../widgets/notices";
import { Dashboard } from "./Dashboard";
import { onlyNode, samplesOfNode } from "./figures";
import type { Watch } from "./status";

export function NodePage({ id, status, samples }: Watch & { id: string }): VNode {
  const node = status.value?.nodes.find((each) => each.id === id);
  const ownSamples = useMemo(() => samplesOfNode(samples, id), [samples, id]);
  const about = node?.figures && (
    <span class="quiet">
      <Text of={node.figures.host} />, dsec {node.figures.version}, up for {since(node.figures.started_at)}
    </span>
  );
  return (
    <Page
      title={id}
      parent={{ title: "Nodes", href: hrefOf(["nodes"]) }}
      badge={
        node && (
          <>
            <Badge of={node.state} />
            {about}
          </>
        )
      }
      actions={
        node && (
          <a class="button" href={hrefOf(["sandboxes"], { node: id })}>
            Its sandboxes
          </a>
        )
      }
    >
      <Needs right="node.read">
        <Loaded from={status}>
          {(value) =>
            value && node ? (
              <Dashboard status={onlyNode(value, id)} samples={ownSamples} node={id} />
            ) : (
              <Empty title="There is no such node" />
            )
          }
        </Loaded>
      </Needs>
    </Page>
  );
}
