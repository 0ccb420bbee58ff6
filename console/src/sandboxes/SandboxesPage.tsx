import type { VNode } from "preact";
import type { Route } from "../hooks/route";
import { ProjectChoice } from "../widgets/inputs";
import { Page } from "../widgets/layout";
import { Needs } from "../widgets/notices";
import { SandboxList } from "./SandboxList";

export function SandboxesPage({ query }: Pick<Route, "query">): VNode {
  return (
    <Page title="Sandboxes" actions={<ProjectChoice project={query.project} />}>
      <Needs right="sandbox.read">
        <SandboxList query={query} />
      </Needs>
    </Page>
  );
}
