import { useEffect, useState } from "preact/hooks";
import { type Query, queryString } from "../api/client";

export interface Route {
  path: string[];
  query: Record<string, string | undefined>;
}

export function hrefOf(path: string[], query: Query = {}): string {
  return `#/${path.map(encodeURIComponent).join("/")}${queryString(query)}`;
}

function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function currentRoute(): Route {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  return {
    path: path.split("/").filter(Boolean).map(decoded),
    query: Object.fromEntries(new URLSearchParams(query.join("?"))),
  };
}

/** Changes the address in place, so that Back leaves the page and not each letter of a search. */
export function changeQuery(changes: Query): void {
  const { path, query } = currentRoute();
  location.replace(hrefOf(path, { ...query, ...changes }));
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const follow = (): void => setRoute(currentRoute());
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
