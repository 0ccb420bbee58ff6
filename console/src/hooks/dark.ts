import { useEffect, useState } from "preact/hooks";

/** For what is drawn on a canvas, where the style sheet doesn't reach. */
export function useIsDark(): boolean {
  const [preference] = useState(() => matchMedia("(prefers-color-scheme: dark)"));
  const [isDark, setIsDark] = useState(preference.matches);
  useEffect(() => {
    const follow = (): void => setIsDark(preference.matches);
    preference.addEventListener("change", follow);
    return () => preference.removeEventListener("change", follow);
  }, []);
  return isDark;
}
