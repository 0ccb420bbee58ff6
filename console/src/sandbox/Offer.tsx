import type { ComponentChildren, VNode } from "preact";
import type { Sandbox } from "../api/types";
import { takesCalls } from "../sandboxes/lifecycle";
import { Empty } from "../widgets/layout";

interface OfferProps {
  sandbox: Sandbox;
  title: string;
  action: string;
  resumes?: boolean;
  onAccept: () => void;
  children: ComponentChildren;
}

/** Stands before whatever would disturb the sandbox, and says how. */
export function Offer({
  sandbox: { state },
  title,
  action,
  resumes = false,
  onAccept,
  children,
}: OfferProps): VNode {
  return (
    <div class="card">
      <Empty title={title}>
        {takesCalls(state) ? (
          <>
            <p>{children}</p>
            {resumes && state === "paused" && (
              <p>
                <b>This resumes the sandbox.</b>
              </p>
            )}
            <button class="solid" onClick={onAccept}>
              {action}
            </button>
          </>
        ) : (
          <p>
            {state === "creating"
              ? "The sandbox has not started yet."
              : "The sandbox has ended, and its disk is gone."}
          </p>
        )}
      </Empty>
    </div>
  );
}
