import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Failure } from "../api/client";
import type { Sandbox } from "../api/types";
import { useSession } from "../hooks/session";
import { Offer } from "../sandbox/Offer";
import { bytes } from "../text/format";
import { Text } from "../text/Text";
import { isWayOut, WAY_OUT } from "../widgets/keys";
import { Card } from "../widgets/layout";
import { Notice } from "../widgets/notices";
import { type Input, inputOfKey, inputOfRelease, type Point, pointOf } from "./inputs";
import { MOST_BYTES, RemoteScreen } from "./RemoteScreen";

const HALTS = {
  paused: "The sandbox was paused. Going on resumes it.",
  spent: `These pictures have taken ${bytes(MOST_BYTES)} of the sandbox's log.`,
  closed: undefined,
};

function ScreenView({ id, onClose }: { id: string; onClose: () => void }): VNode {
  const { client } = useSession();
  const [screen] = useState(() => new RemoteScreen(client, id));
  const [halt, setHalt] = useState<string>();
  const [isReached, setIsReached] = useState(true);
  const [wantsControl, setWantsControl] = useState(false);
  const canvas = useRef<HTMLCanvasElement>(null);
  const toggle = useRef<HTMLInputElement>(null);
  const pressedAt = useRef<Point>(null);
  const hasControl = wantsControl && !halt;

  useEffect(() => {
    if (halt || !canvas.current) return;
    const stop = new AbortController();
    screen.follow(canvas.current, stop.signal, setIsReached).then(
      (why) => setHalt(HALTS[why]),
      (error) => setHalt(`${Failure.of(error).message}.`),
    );
    return () => stop.abort();
  }, [halt]);

  useEffect(() => {
    if (hasControl) canvas.current?.focus();
  }, [hasControl]);

  function give(event: Event, input: Input | null): void {
    if (!hasControl || !input) return;
    event.preventDefault();
    screen.give(input);
  }

  const note = (
    <>
      {hasControl && (
        <span>
          <kbd>{WAY_OUT}</kbd> leaves the screen
        </span>
      )}
      <label>
        <input
          ref={toggle}
          type="checkbox"
          checked={wantsControl}
          onChange={(event) => setWantsControl(event.currentTarget.checked)}
        />{" "}
        Use its keyboard and mouse
      </label>
      <button onClick={onClose}>Close</button>
    </>
  );
  return (
    <Card title="Screen" note={note}>
      {halt && (
        <Notice tone="warn">
          <Text of={halt} /> <button onClick={() => setHalt(undefined)}>Go on watching</button>
        </Notice>
      )}
      {!halt && !isReached && (
        <Notice tone="warn">Reconnecting. The picture is old, and inputs are dropped.</Notice>
      )}
      <div class="screen">
        <canvas
          ref={canvas}
          role={hasControl ? "application" : "img"}
          aria-label="The VM's screen"
          tabIndex={hasControl ? 0 : undefined}
          onKeyDown={(event) => (isWayOut(event) ? toggle.current?.focus() : give(event, inputOfKey(event)))}
          onPointerDown={(event) => {
            event.currentTarget.setPointerCapture(event.pointerId);
            pressedAt.current = pointOf(event, event.currentTarget);
          }}
          onPointerUp={(event) => {
            give(
              event,
              pressedAt.current &&
                inputOfRelease(event, pressedAt.current, pointOf(event, event.currentTarget)),
            );
            pressedAt.current = null;
          }}
          onWheel={(event) =>
            give(
              event,
              event.deltaY
                ? {
                    action: "scroll",
                    ...pointOf(event, event.currentTarget),
                    down: 3 * Math.sign(event.deltaY),
                  }
                : null,
            )
          }
          onContextMenu={(event) => hasControl && event.preventDefault()}
        />
      </div>
    </Card>
  );
}

export function ScreenTab({ sandbox }: { sandbox: Sandbox }): VNode {
  const [isWanted, setIsWanted] = useState(false);
  if (isWanted) return <ScreenView id={sandbox.id} onClose={() => setIsWanted(false)} />;
  return (
    <Offer
      sandbox={sandbox}
      title="The VM's screen"
      action="Watch screen"
      resumes
      onAccept={() => setIsWanted(true)}
    >
      Watching keeps the VM from idling, and the pictures go into its log. Those that its agent took are in
      the trajectory.
    </Offer>
  );
}
