import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Client } from "../api/client";
import type { Identity, Right } from "../api/types";

export interface Session {
  client: Client;
  identity: Identity;
  may(right: Right): boolean;
}

export const SessionContext = createContext<Session | null>(null);

export function sessionOf(client: Client, identity: Identity): Session {
  function may(right: Right): boolean {
    const [group] = right.split(".");
    if (group === "node" && identity.project !== "/") return false; // Those count only in the root.
    return ["*", `${group}.*`, right].some((name) => identity.rights.includes(name));
  }
  return { client, identity, may };
}

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error("nobody has signed in");
  return session;
}
