import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Right, Sandbox } from "../api/types";
import { useHistory } from "../hooks/history";
import { usePoll } from "../hooks/poll";
import { hrefOf } from "../hooks/route";
import { useSession } from "../hooks/session";
import { hasEnded, takesCalls } from "../sandboxes/lifecycle";
import { ScreenTab } from "../screen/ScreenTab";
import type { RemoteShell } from "../terminal/RemoteShell";
import { TerminalTab } from "../terminal/TerminalTab";
import { TrajectoryTab } from "../trajectory/TrajectoryTab";
import { Action } from "../widgets/Action";
import { Empty, Page } from "../widgets/layout";
import { Badge } from "../widgets/marks";
import { Loaded, Needs } from "../widgets/notices";
import { AuditTab } from "./AuditTab";
import { ChangesTab } from "./ChangesTab";
import { Ending } from "./Ending";
import { OverviewTab } from "./OverviewTab";
import { SerialTab } from "./SerialTab";

const TABS: Record<string, { title: string; right: Right; fits?: (sandbox: Sandbox) => boolean }> = {
  overview: { title: "Overview", right: "sandbox.read" },
  trajectory: { title: "Trajectory", right: "log.read" },
  files: { title: "Changed files", right: "sandbox.download", fits: ({ backend }) => backend !== "fullvm" },
  audit: { title: "Audit", right: "log.read" },
  terminal: { title: "Terminal", right: "sandbox.exec", fits: ({ machine }) => machine?.agent !== false },
  screen: { title: "Screen", right: "sandbox.exec", fits: ({ backend }) => backend === "fullvm" },
  serial: { title: "Serial console", right: "log.read", fits: ({ backend }) => backend !== "container" },
};

export function SandboxPage({ id, tab = "overview" }: { id: string; tab?: string }): VNode {
  const { client, may } = useSession();
  const polled = usePoll(
    (signal) => client.read<Sandbox>(["sandboxes", id], { signal }),
    ({ state }) => (hasEnded(state) ? null : 2),
  );
  const samples = useHistory(polled.value);
  const [shell, setShell] = useState<RemoteShell>();
  const [pauses, setPauses] = useState(0);
  const state = polled.value?.state;

  async function change(method: string, ...path: string[]): Promise<void> {
    await client.send(method, ["sandboxes", id, ...path]);
    polled.reload();
  }

  // A terminal or a watched screen would undo the pause with its next call.
  async function pause(): Promise<void> {
    setPauses((before) => before + 1);
    await shell?.close();
    await change("POST", "pause");
  }

  const actions = state && (
    <>
      {may("sandbox.pause") && takesCalls(state) && (
        <Action
          name={state === "paused" ? "Resume" : "Pause"}
          run={state === "paused" ? () => change("POST", "resume") : pause}
        />
      )}
      {may("sandbox.stop") && !hasEnded(state) && (
        <Action
          name="Stop"
          question="Stop this sandbox?"
          run={() => change("DELETE")}
          warning={
            <>
              <code>{id}</code> ends, and its disk is removed for good. Its log stays.
            </>
          }
        />
      )}
    </>
  );

  return (
    <Page
      title={id}
      parent={{ title: "Sandboxes", href: hrefOf(["sandboxes"]) }}
      badge={state && <Badge of={state} />}
      actions={actions}
    >
      <Loaded from={polled}>
        {(sandbox) => {
          const tabs = Object.entries(TABS).filter(([, { fits }]) => fits?.(sandbox) ?? true);
          const shown = tabs.find(([name]) => name === tab)?.[1];
          return (
            <>
              <Ending sandbox={sandbox} />
              <nav class="tabs" aria-label="Parts of the sandbox">
                {tabs.map(([name, { title }]) => (
                  <a href={hrefOf(["sandboxes", id, name])} aria-current={name === tab ? "page" : undefined}>
                    {title}
                  </a>
                ))}
              </nav>
              {shown ? (
                <Needs right={shown.right}>
                  {tab === "overview" && <OverviewTab sandbox={sandbox} samples={samples} />}
                  {tab === "trajectory" && <TrajectoryTab sandbox={sandbox} />}
                  {tab === "files" && <ChangesTab sandbox={sandbox} />}
                  {tab === "audit" && <AuditTab sandbox={sandbox} />}
                  {tab === "screen" && <ScreenTab key={pauses} sandbox={sandbox} />}
                  {tab === "serial" && <SerialTab sandbox={sandbox} />}
                </Needs>
              ) : (
                <Empty title="This sandbox has no such part" />
              )}
              {/* It stays, so that a look at another part doesn't end the shell. */}
              {may("sandbox.exec") && (
                <div hidden={tab !== "terminal" || !shown}>
                  <TerminalTab sandbox={sandbox} shell={shell} onShell={setShell} />
                </div>
              )}
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}
