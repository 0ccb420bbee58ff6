import type { ComponentChildren, VNode } from "preact";
import type { Failure } from "../api/client";
import type { Right } from "../api/types";
import type { Polled } from "../hooks/poll";
import { useSession } from "../hooks/session";
import { Text } from "../text/Text";
import { Empty } from "./layout";
import type { Tone } from "./marks";

export function Notice({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {children}
    </div>
  );
}

export function Problem({ failure, children }: { failure: Failure; children?: ComponentChildren }): VNode {
  return (
    <Notice tone="bad">
      <Text of={failure.message} />. {children}
      {failure.requestId && (
        <code class="quiet">
          {failure.code}, request {failure.requestId}
        </code>
      )}
    </Notice>
  );
}

/** What was loaded last, under any failure since. */
export function Loaded<T>({
  from,
  children,
}: {
  from: Polled<T>;
  children: (value: T) => ComponentChildren;
}): VNode {
  const { value, failure } = from;
  const isShown = value !== undefined && (!failure || failure.isRetryable);
  return (
    <>
      {failure && (
        <Problem failure={failure}>
          {failure.isRetryable && `Trying again${isShown ? "; what is shown may be out of date" : ""}.`}
        </Problem>
      )}
      {isShown ? children(value) : !failure && <div class="empty loading">Loading…</div>}
    </>
  );
}

export function Needs({ right, children }: { right: Right; children: ComponentChildren }): VNode {
  if (useSession().may(right)) return <>{children}</>;
  return (
    <div class="card">
      <Empty title="This token may not see this">
        <p>
          It lacks the right <code>{right}</code>.
        </p>
      </Empty>
    </div>
  );
}
