import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import type { Exit } from "../api/types";
import { isWayOut } from "../widgets/keys";
import type { RemoteShell } from "./RemoteShell";

const HYPERLINK_SEQUENCE = 8;
const MOST_UNPARSED_BYTES = 256 << 10;

/** Draws the shell in the element. `onLeave` is for the key that takes the focus out, since Tab is the shell's. */
export function attachEmulator(
  element: HTMLElement,
  shell: RemoteShell,
  onLeave: () => void,
): { ended: Promise<Exit | null>; dispose(): void } {
  const style = getComputedStyle(element);
  const terminal = new Terminal({
    fontFamily: style.getPropertyValue("--mono"),
    fontSize: 13,
    lineHeight: 1.15,
    minimumContrastRatio: 4.5,
    scrollback: 10_000,
    theme: { background: style.backgroundColor, foreground: style.color },
  });
  // Nothing that a sandbox prints becomes a link.
  terminal.parser.registerOscHandler(HYPERLINK_SEQUENCE, () => true);
  terminal.attachCustomKeyEventHandler((event) => {
    if (isWayOut(event)) onLeave();
    return !isWayOut(event);
  });

  const fitting = new FitAddon();
  terminal.loadAddon(fitting);
  terminal.open(element);
  fitting.fit();
  terminal.focus();
  const sizes = new ResizeObserver(() => element.clientWidth > 0 && fitting.fit());
  sizes.observe(element);

  let unparsed = 0;
  function show(bytes: Uint8Array): Promise<void> {
    unparsed += bytes.length;
    return new Promise((resolve) => {
      terminal.write(bytes, () => {
        unparsed -= bytes.length;
        resolve();
      });
      if (unparsed < MOST_UNPARSED_BYTES) resolve();
    });
  }

  const ended = shell.run({ rows: terminal.rows, columns: terminal.cols }, show);
  terminal.onData((text) => shell.write(new TextEncoder().encode(text)));
  terminal.onBinary((text) => shell.write(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
  terminal.onResize(({ rows, cols }) => shell.resize({ rows, columns: cols }));

  return {
    ended,
    dispose() {
      sizes.disconnect();
      terminal.dispose();
    },
  };
}
