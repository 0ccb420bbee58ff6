import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { Client } from "../api/client";
import type { Identity } from "../api/types";
import { usePoll } from "../hooks/poll";
import { SessionContext, sessionOf } from "../hooks/session";
import { Loaded } from "../widgets/notices";
import { Frame } from "./Frame";
import { SignIn } from "./SignIn";

// Behind a proxy, several nodes can share an origin.
const TOKEN_KEY = `dsec-token:${location.pathname}`;

function SignedIn({ token, onSignOut }: { token: string; onSignOut: (why?: string) => void }): VNode {
  const client = useMemo(() => new Client(token, ({ message }) => onSignOut(message)), []);
  // Rights can be given and taken while the page is open.
  const whoami = usePoll((signal) => client.read<Identity>(["whoami"], { signal }), 30);
  const session = useMemo(() => whoami.value && sessionOf(client, whoami.value), [whoami.value]);
  if (!session)
    return (
      <main class="alone">
        <Loaded from={whoami}>{() => null}</Loaded>
        {whoami.failure && <button onClick={() => onSignOut()}>Sign out</button>}
      </main>
    );
  return (
    <SessionContext.Provider value={session}>
      <Frame onSignOut={() => onSignOut()} />
    </SessionContext.Provider>
  );
}

export function App(): VNode {
  const [token, setToken] = useState(() => sessionStorage.getItem(TOKEN_KEY));
  const [why, setWhy] = useState<string>();

  function signIn(given: string): void {
    sessionStorage.setItem(TOKEN_KEY, given);
    setToken(given);
  }

  function signOut(reason?: string): void {
    if (sessionStorage.getItem(TOKEN_KEY) !== token) return; // A late answer to an earlier token.
    sessionStorage.removeItem(TOKEN_KEY);
    setWhy(reason);
    setToken(null);
  }

  return token ? (
    <SignedIn key={token} token={token} onSignOut={signOut} />
  ) : (
    <SignIn why={why} onToken={signIn} />
  );
}
