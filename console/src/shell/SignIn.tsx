import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Client, Failure } from "../api/client";
import { Text } from "../text/Text";
import { Notice } from "../widgets/notices";

export function SignIn({ why, onToken }: { why?: string; onToken: (token: string) => void }): VNode {
  const [refusal, setRefusal] = useState(why);
  const [isBusy, setIsBusy] = useState(false);
  const input = useRef<HTMLInputElement>(null);

  useEffect(() => {
    document.title = "Sign in · dsec";
    input.current?.focus();
  }, []);

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    const token = input.current?.value.trim() ?? "";
    if (!/^[!-~]+$/.test(token)) return setRefusal("a token is one word of ASCII");
    setIsBusy(true);
    try {
      await new Client(token).read(["whoami"]);
      onToken(token);
    } catch (error) {
      setRefusal(Failure.of(error).message);
      setIsBusy(false);
    }
  }

  return (
    <main class="alone">
      <form class="card sign-in" onSubmit={submit}>
        <h1 class="brand">
          <img src="console/icon.svg" alt="" />
          dsec
        </h1>
        {refusal && (
          <Notice tone="bad">
            <Text of={refusal} />.
          </Notice>
        )}
        <label for="token">Token</label>
        <input ref={input} id="token" type="password" autocomplete="off" required />
        <button class="solid" aria-busy={isBusy}>
          Sign in
        </button>
        <p class="quiet">
          Use <code>admin.token</code> from the node's data directory, or one from{" "}
          <code>dsec token create</code>. It is kept until this tab closes.
        </p>
        {!isSecureContext && (
          <Notice tone="warn">This is plain HTTP, so the network can read the token.</Notice>
        )}
      </form>
    </main>
  );
}
