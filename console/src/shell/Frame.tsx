import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { hrefOf, useRoute } from "../hooks/route";
import { useSession } from "../hooks/session";
import { useWatch } from "../nodes/status";
import { Text } from "../text/Text";
import { Pages } from "./Pages";
import { SECTIONS } from "./sections";

export function Frame({ onSignOut }: { onSignOut: () => void }): VNode {
  const { identity, may } = useSession();
  const { path, query } = useRoute();
  const watch = useWatch();
  const main = useRef<HTMLElement>(null);
  const allowed = SECTIONS.filter(({ right }) => may(right));
  const [section = allowed[0]?.path ?? "sandboxes", subject, part] = path;
  const page = JSON.stringify([section, subject, subject && query.project]);

  // As after a page's load: from the top, and Tab leads into it.
  useEffect(() => {
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [page]);

  return (
    <div class="frame">
      <aside>
        <a class="brand" href={hrefOf([])}>
          <img src="console/icon.svg" alt="" />
          dsec
        </a>
        <nav aria-label="Sections">
          {allowed.map(({ path, title, icon }) => (
            <a href={hrefOf([path])} aria-current={path === section ? "page" : undefined}>
              <svg viewBox="0 0 16 16" aria-hidden="true">
                <path d={icon} />
              </svg>
              {title}
            </a>
          ))}
        </nav>
        <footer>
          <b>
            <Text of={identity.principal} />
          </b>
          <span class="quiet">
            in project <Text of={identity.project} />
            {identity.token?.job && (
              <>
                , job <Text of={identity.token.job} />
              </>
            )}
          </span>
          <button onClick={onSignOut}>Sign out</button>
        </footer>
      </aside>
      <main ref={main} tabIndex={-1}>
        <Pages key={page} section={section} subject={subject} part={part} query={query} watch={watch} />
      </main>
    </div>
  );
}
