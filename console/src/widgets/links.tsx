// Links to the console's own pages. There are no others.

import type { VNode } from "preact";
import type { Query } from "../api/client";
import type { Right } from "../api/types";
import { hrefOf } from "../hooks/route";
import { useSession } from "../hooks/session";
import { Text } from "../text/Text";

interface LinkProps {
  page: string;
  name: string;
  right: Right;
  query?: Query;
}

function Link({ page, name, right, query }: LinkProps): VNode {
  return useSession().may(right) ? (
    <a href={hrefOf([page, name], query)}>
      <Text of={name} />
    </a>
  ) : (
    <Text of={name} />
  );
}

export function SandboxLink({ id }: { id: string }): VNode {
  return (
    <code>
      <Link page="sandboxes" name={id} right="sandbox.read" />
    </code>
  );
}

export function NodeLink({ id }: { id: string }): VNode {
  return (
    <code>
      <Link page="nodes" name={id} right="node.read" />
    </code>
  );
}

type OfProject = { name: string; project: string };

function useOtherProject(project: string): Query {
  return project === useSession().identity.project ? {} : { project };
}

export function JobLink({ name, project }: OfProject): VNode {
  return <Link page="jobs" name={name} right="sandbox.read" query={useOtherProject(project)} />;
}

/** `project` is the one in which the name was given. */
export function ImageLink({ name, project }: OfProject): VNode {
  return <Link page="images" name={name} right="image.read" query={useOtherProject(project)} />;
}
