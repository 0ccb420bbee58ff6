import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import { plain, Text } from "../text/Text";

interface PageProps {
  title: string;
  parent?: { title: string; href: string };
  badge?: ComponentChildren;
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

export function Page({ title, parent, badge, actions, children }: PageProps): VNode {
  useEffect(() => {
    document.title = `${plain(title)} · dsec`;
  }, [title]);
  return (
    <>
      <header class="page-head">
        {parent && (
          <a class="parent" href={parent.href}>
            {parent.title}
          </a>
        )}
        <h1>
          <Text of={title} />
        </h1>
        {badge}
        <div class="actions">{actions}</div>
      </header>
      {children}
    </>
  );
}

interface CardProps {
  title: string;
  note?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, note, children }: CardProps): VNode {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div class="note">{note}</div>
      </header>
      {children}
    </section>
  );
}

export function Tile({ title, note, children }: CardProps): VNode {
  return (
    <div class="tile" role="group" aria-label={title}>
      <div class="quiet">{title}</div>
      <div class="figure">{children}</div>
      <div class="note">{note}</div>
    </div>
  );
}

/** Leaves out those with no value. */
export function Facts({ of: facts }: { of: Record<string, ComponentChildren> }): VNode {
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          Boolean(value) && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children}
    </div>
  );
}
