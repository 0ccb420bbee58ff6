import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { clock, dateAndTime, duration, optional, words } from "../text/format";
import { Text, TextBlock } from "../text/Text";
import { Badge } from "../widgets/marks";
import type { Excerpt, Step } from "./steps";

function ExcerptView({ excerpt: { name, head, tail, remark } }: { excerpt: Excerpt }): VNode {
  return (
    <div class={`excerpt of-${name}`}>
      <h3>
        {name} <span class="quiet">{remark}</span>
      </h3>
      <TextBlock of={head} label={name} />
      {tail && <TextBlock of={tail} label={`End of ${name}`} />}
    </div>
  );
}

function Details({ step: { excerpts, picture } }: { step: Step }): VNode {
  const [showsCall, setShowsCall] = useState(excerpts.length === 1 && !picture);
  return (
    <div class="step-body">
      {picture && <img alt="The screen at this step" src={`data:image/png;base64,${picture}`} />}
      {excerpts.map((excerpt) => (showsCall || excerpt.name !== "call") && <ExcerptView excerpt={excerpt} />)}
      {!showsCall && (
        <button class="link" onClick={() => setShowsCall(true)}>
          Show arguments and result
        </button>
      )}
    </div>
  );
}

export function StepRow({ step }: { step: Step }): VNode {
  const [isOpen, setIsOpen] = useState(false);
  return (
    <details class="step" onToggle={(event) => setIsOpen(event.currentTarget.open)}>
      <summary>
        <span class="quiet number">{step.number}</span>
        <span class="quiet" title={optional(dateAndTime, step.at)}>
          {optional(clock, step.at)}
        </span>
        <span>{words(step.operation)}</span>
        <code>
          <Text of={step.subject} most={300} />
        </code>
        <span>
          <Badge of={step.outcome.text} tone={step.outcome.tone} />
        </span>
        <span class="quiet number">{optional(duration, step.duration)}</span>
      </summary>
      {isOpen && <Details step={step} />}
    </details>
  );
}
