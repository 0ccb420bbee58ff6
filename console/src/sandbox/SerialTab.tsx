import type { VNode } from "preact";
import type { Sandbox } from "../api/types";
import { usePoll } from "../hooks/poll";
import { useSession } from "../hooks/session";
import { hasEnded } from "../sandboxes/lifecycle";
import { TextBlock } from "../text/Text";
import { Card, Empty } from "../widgets/layout";
import { Loaded } from "../widgets/notices";

function SerialText({ id }: { id: string }): VNode {
  const { client } = useSession();
  const serial = usePoll(
    (signal) => client.read<{ text: string }>(["sandboxes", id, "console"], { signal }),
    3,
  );
  return (
    <Card title="Serial console" note="its last 64 KiB">
      <Loaded from={serial}>
        {({ text }) =>
          text ? (
            <div class="serial">
              <TextBlock of={text} label="Text of the serial console" />
            </div>
          ) : (
            <Empty title="It has printed nothing" />
          )
        }
      </Loaded>
    </Card>
  );
}

export function SerialTab({ sandbox: { id, state } }: { sandbox: Sandbox }): VNode {
  if (!hasEnded(state)) return <SerialText id={id} />;
  return (
    <div class="card">
      <Empty title="The serial console went with the VM">
        <p>After a crash, the message above has its last lines.</p>
      </Empty>
    </div>
  );
}
