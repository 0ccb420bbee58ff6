import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Failure } from "../api/client";
import type { Sandbox } from "../api/types";
import { useSession } from "../hooks/session";
import { Offer } from "../sandbox/Offer";
import { Text } from "../text/Text";
import { WAY_OUT } from "../widgets/keys";
import { Card } from "../widgets/layout";
import { attachEmulator } from "./emulator";
import { RemoteShell } from "./RemoteShell";

function TerminalView({ shell, onClose }: { shell: RemoteShell; onClose: () => void }): VNode {
  const element = useRef<HTMLDivElement>(null);
  const closeButton = useRef<HTMLButtonElement>(null);
  const [ending, setEnding] = useState<string>();

  useLayoutEffect(() => {
    if (!element.current) return;
    const { ended, dispose } = attachEmulator(element.current, shell, () => closeButton.current?.focus());
    ended.then(
      (exit) => setEnding(exit ? `The shell ended with code ${exit.exit_code}` : "The shell was closed"),
      (failure: Failure) => setEnding(`The shell is gone: ${failure.message}`),
    );
    const abandon = (): void => shell.abandon();
    addEventListener("pagehide", abandon);
    return () => {
      removeEventListener("pagehide", abandon);
      void shell.close();
      dispose();
    };
  }, [shell]);

  const note = (
    <>
      <span role="status">
        {ending ? (
          <Text of={ending} />
        ) : (
          <>
            <kbd>{WAY_OUT}</kbd> leaves the terminal
          </>
        )}
      </span>
      <button ref={closeButton} onClick={onClose}>
        Close
      </button>
    </>
  );
  return (
    <Card title="Terminal" note={note}>
      <div class="terminal-frame">
        <div ref={element} />
      </div>
    </Card>
  );
}

interface TerminalTabProps {
  sandbox: Sandbox;
  shell?: RemoteShell;
  onShell: (shell?: RemoteShell) => void;
}

export function TerminalTab({ sandbox, shell, onShell }: TerminalTabProps): VNode {
  const { client } = useSession();
  if (shell) return <TerminalView key={shell.id} shell={shell} onClose={() => onShell(undefined)} />;
  return (
    <Offer
      sandbox={sandbox}
      title="A shell in the sandbox"
      action="Open terminal"
      resumes
      onAccept={() => onShell(new RemoteShell(client, sandbox.id))}
    >
      It keeps the sandbox from idling, and what you type goes into the trajectory. Leaving this page or
      pausing the sandbox kills the shell, with all that it started.
    </Offer>
  );
}
