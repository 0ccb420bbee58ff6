import type { VNode } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { Failure } from "../api/client";
import type { Route } from "../hooks/route";
import { ImagePage } from "../images/ImagePage";
import { ImagesPage } from "../images/ImagesPage";
import { JobPage } from "../jobs/JobPage";
import { JobsPage } from "../jobs/JobsPage";
import { NodePage } from "../nodes/NodePage";
import { NodesPage } from "../nodes/NodesPage";
import { OverviewPage } from "../nodes/OverviewPage";
import type { Watch } from "../nodes/status";
import { QuotasPage } from "../quotas/QuotasPage";
import { SandboxPage } from "../sandbox/SandboxPage";
import { SandboxesPage } from "../sandboxes/SandboxesPage";
import { Page } from "../widgets/layout";
import { Problem } from "../widgets/notices";

interface PagesProps extends Pick<Route, "query"> {
  section: string;
  subject?: string;
  part?: string;
  watch: Watch;
}

/** The page at `#/SECTION/SUBJECT/PART`. */
export function Pages({ section, subject, part, query, watch }: PagesProps): VNode {
  const [error] = useErrorBoundary((caught) => reportError(caught));
  if (error)
    return (
      <Page title="This page can't be drawn">
        <Problem failure={new Failure("unreadable", String(error))} />
      </Page>
    );
  const { project } = query;
  switch (section) {
    case "overview":
      return <OverviewPage {...watch} />;
    case "sandboxes":
      return subject ? <SandboxPage id={subject} tab={part} /> : <SandboxesPage query={query} />;
    case "jobs":
      return subject ? <JobPage name={subject} query={query} /> : <JobsPage project={project} />;
    case "nodes":
      return subject ? <NodePage id={subject} {...watch} /> : <NodesPage {...watch} />;
    case "images":
      return subject ? <ImagePage name={subject} project={project} /> : <ImagesPage />;
    case "quotas":
      return <QuotasPage project={project} />;
    default:
      return <Page title="There is no such page" />;
  }
}
