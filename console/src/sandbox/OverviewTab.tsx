import type { VNode } from "preact";
import type { Sandbox, Start } from "../api/types";
import { Breakdown } from "../charts/Breakdown";
import type { Sample } from "../hooks/history";
import { stagesOf } from "../sandboxes/lifecycle";
import { dateAndTime, duration, words } from "../text/format";
import { Text } from "../text/Text";
import { Card, Empty, Facts } from "../widgets/layout";
import { ImageLink, JobLink, NodeLink, SandboxLink } from "../widgets/links";
import { Chips, labelTexts } from "../widgets/marks";
import { Notice } from "../widgets/notices";
import { Usage } from "./Usage";

function Creation({ start }: { start?: Start | null }): VNode {
  if (!start)
    return (
      <Card title="Creation">
        <Empty title="Its node has no timings of it" />
      </Card>
    );
  const { seconds, stage, stages, hindrance, request_id } = start;
  return (
    <Card title="Creation" note={stage ? `${duration(seconds)} so far` : `took ${duration(seconds)}`}>
      {(stage || hindrance) && (
        <Notice tone={hindrance ? "warn" : "busy"}>
          {stage && (
            <>
              It is in the stage <b>{stage}</b>.{" "}
            </>
          )}
          {hindrance && (
            <>
              {stage ? "It waits" : "It waited"}: <Text of={hindrance} />.
            </>
          )}
        </Notice>
      )}
      <Breakdown parts={stagesOf(stages)} format={duration} isSequence />
      {request_id && (
        <p class="footnote">
          In the node's log it is the request{" "}
          <code>
            <Text of={request_id} />
          </code>
          .
        </p>
      )}
    </Card>
  );
}

function About({ sandbox }: { sandbox: Sandbox }): VNode {
  const { project, job, node, workspace, toolkits, forked_from, deadline, qos, gpu } = sandbox;
  const chips = (texts: string[]): VNode | false => texts.length > 0 && <Chips of={texts} />;
  const image = (name: string): VNode => (
    <div>
      <ImageLink name={name} project={project} />
    </div>
  );
  const rules = Object.entries(sandbox.network_rules).map(
    ([rule, allows]) => `${allows ? "allow" : "deny"} ${rule}`,
  );
  return (
    <Card title="About">
      <Facts
        of={{
          Image: image(sandbox.container_image),
          Workspace: workspace && image(workspace),
          Toolkits: toolkits.length > 0 && toolkits.map(image),
          "Forked from": forked_from && <SandboxLink id={forked_from} />,
          Job: job && <JobLink name={job} project={project} />,
          Labels: chips(labelTexts(sandbox.labels)),
          Project: (
            <>
              <Text of={project} />{" "}
              <span class="quiet">
                by <Text of={sandbox.principal} />
              </span>
            </>
          ),
          "Runs as": (
            <>
              {sandbox.backend}{" "}
              {node && (
                <>
                  on <NodeLink id={node} />
                </>
              )}
            </>
          ),
          Created: dateAndTime(sandbox.created_at),
          User: (
            <>
              <Text of={sandbox.init_user} />{" "}
              <span class="quiet">
                in <Text of={sandbox.workdir} />
              </span>
            </>
          ),
          Network: chips(rules) || "none",
          Protected: chips(sandbox.protected_paths),
          "CPU class": qos && words(qos),
          GPU: gpu,
          "Idle stop": `after ${duration(sandbox.ttl_running_stop)}`,
          Deadline: deadline !== null && `${sandbox.at_deadline} at ${dateAndTime(deadline)}`,
        }}
      />
    </Card>
  );
}

export function OverviewTab({ sandbox, samples }: { sandbox: Sandbox; samples: Sample<Sandbox>[] }): VNode {
  return (
    <>
      <Usage sandbox={sandbox} samples={samples} />
      <div class="grid halves">
        <Creation start={sandbox.start} />
        <About sandbox={sandbox} />
      </div>
    </>
  );
}
