import type { VNode } from "preact";
import type { Sandbox } from "../api/types";
import { END_REASONS } from "../sandboxes/lifecycle";
import { dateAndTime, duration, words } from "../text/format";
import { Text } from "../text/Text";
import { Badge } from "../widgets/marks";
import { Notice } from "../widgets/notices";

export function Ending({ sandbox }: { sandbox: Sandbox }): VNode | null {
  const { end_reason, end_message, ended_at, created_at, main, state } = sandbox;
  if (!end_reason) return null;
  return (
    <Notice tone={state === "failed" ? "bad" : "plain"}>
      <b>Why it ended:</b> <Text of={end_message ?? ""} most={8000} /> <Badge of={end_reason} />
      <p class="quiet">
        {state === "failed" && `${END_REASONS[end_reason]?.meaning ?? "It failed"}. `}
        {main?.exit && `Its main process ${words(main.exit.outcome)}, with code ${main.exit.exit_code}. `}
        {main?.error && (
          <>
            Its main process failed: <Text of={main.error.message} />.{" "}
          </>
        )}
        {ended_at !== null && `At ${dateAndTime(ended_at)}, after ${duration(ended_at - created_at)}.`}
      </p>
    </Notice>
  );
}
