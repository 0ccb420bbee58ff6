import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Project } from "../api/types";
import { usePoll } from "../hooks/poll";
import { changeQuery } from "../hooks/route";
import { useSession } from "../hooks/session";
import { plain } from "../text/Text";

interface InputProps {
  label: string;
  value: string;
  onChange: (value: string) => void;
}

const TYPING_MS = 250;

/** Tells of a change once the typing stops. The key `/` leads to it. */
export function SearchBox({ label, value, onChange }: InputProps): VNode {
  const [typed, setTyped] = useState(value);
  const told = useRef(value);
  const input = useRef<HTMLInputElement>(null);

  useEffect(() => {
    if (value !== told.current) setTyped((told.current = value));
  }, [value]);

  useEffect(() => {
    if (typed === told.current) return;
    const timer = setTimeout(() => onChange((told.current = typed)), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);

  useEffect(() => {
    const focus = (event: KeyboardEvent): void => {
      if (event.key !== "/" || (event.target as Element).closest("input, textarea, select")) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener("keydown", focus);
    return () => removeEventListener("keydown", focus);
  }, []);

  return (
    <input
      ref={input}
      type="search"
      aria-label={label}
      placeholder={label}
      value={typed}
      maxLength={256}
      spellcheck={false}
      onInput={(event) => setTyped(event.currentTarget.value)}
    />
  );
}

/** Each option is its value and its name. */
export function Choice({
  label,
  value,
  options,
  onChange,
}: InputProps & { options: [string, string][] }): VNode {
  return (
    <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
      {options.map(([each, name]) => (
        <option value={each}>{plain(name)}</option>
      ))}
    </select>
  );
}

const MOST_PROJECTS = 2000;

/** Sets `project` in the address. */
export function ProjectChoice({ project }: { project?: string }): VNode | null {
  const { client, identity, may } = useSession();
  const { value: projects = [] } = usePoll(
    async (signal) =>
      may("project.read")
        ? (await client.read<{ projects: Project[] }>(["projects"], { signal })).projects
        : [],
    null,
  );
  const value = project ?? identity.project;
  const paths = new Set([
    identity.project,
    ...projects.slice(0, MOST_PROJECTS).map(({ path }) => path),
    value,
  ]);
  if (paths.size < 2) return null;
  return (
    <Choice
      label="Project"
      value={value}
      options={Array.from(paths, (path) => [path, `Project ${path}`])}
      onChange={(path) => changeQuery({ project: path === identity.project ? null : path, offset: null })}
    />
  );
}

export function hasWords(text: string, wanted: string): boolean {
  const lower = text.toLowerCase();
  return wanted
    .toLowerCase()
    .split(/\s+/)
    .every((word) => lower.includes(word));
}
