import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Failure } from "../api/client";
import { Problem } from "./notices";

function Dialog({
  title,
  onClose,
  children,
}: {
  title: string;
  onClose: () => void;
  children: ComponentChildren;
}): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={onClose}>
      <h2 id={titleId}>{title}</h2>
      {children}
    </dialog>
  );
}

interface ActionProps {
  name: string;
  run: () => Promise<unknown>;
  /** With these it asks first. */
  question?: string;
  warning?: ComponentChildren;
}

/** A button that changes something, and says so if that fails. */
export function Action({ name, run, question, warning }: ActionProps): VNode {
  const [step, setStep] = useState<"idle" | "asking" | "busy">("idle");
  const [failure, setFailure] = useState<Failure>();

  async function act(): Promise<void> {
    if (step === "busy") return;
    setStep("busy");
    await run().catch((error) => setFailure(Failure.of(error)));
    setStep("idle");
  }

  // Closing it, rather than removing it, gives the focus back.
  const close = (event: Event): void => (event.currentTarget as Element).closest("dialog")?.close();

  return (
    <>
      <button
        class={question ? "danger" : ""}
        aria-busy={step === "busy"}
        onClick={question && step === "idle" ? () => setStep("asking") : act}
      >
        {name}
      </button>
      {question && step === "asking" && (
        <Dialog title={question} onClose={() => setStep((now) => (now === "asking" ? "idle" : now))}>
          <p>{warning}</p>
          <div class="actions">
            <button onClick={close}>Cancel</button>
            <button
              class="danger solid"
              onClick={(event) => {
                close(event);
                void act();
              }}
            >
              {name}
            </button>
          </div>
        </Dialog>
      )}
      {failure && (
        <Dialog title={`${name} failed`} onClose={() => setFailure(undefined)}>
          <Problem failure={failure} />
          <div class="actions">
            <button onClick={close}>Close</button>
          </div>
        </Dialog>
      )}
    </>
  );
}
