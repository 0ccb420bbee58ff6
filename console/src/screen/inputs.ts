// Turns a browser's events into a VM's inputs.

export interface Input {
  action: "type" | "press" | "click" | "drag" | "scroll";
  text?: string;
  keys?: string;
  x?: number;
  y?: number;
  to_x?: number;
  to_y?: number;
  button?: string;
  down?: number;
}

export interface Point {
  x: number;
  y: number;
}

const NAMED_KEYS =
  /^(Enter|Tab|Escape|Backspace|Delete|Insert|Home|End|Page(Up|Down)|Arrow\w+|F([1-9]|1[0-2]))$/;
const BUTTONS = ["left", "middle", "right"];
const LEAST_DRAG_PIXELS = 4;

function heldKeys({ ctrlKey, altKey, shiftKey, metaKey }: KeyboardEvent | MouseEvent): string[] {
  return Object.entries({ ctrl: ctrlKey, alt: altKey, shift: shiftKey, meta: metaKey }).flatMap(
    ([name, isHeld]) => (isHeld ? name : []),
  );
}

/** Null for a key that a US keyboard lacks, and for a modifier alone. */
export function inputOfKey(event: KeyboardEvent): Input | null {
  const { key } = event;
  const isCharacter = /^[ -~]$/.test(key);
  const isChord = (event.ctrlKey || event.altKey || event.metaKey) && !event.getModifierState("AltGraph");
  if (isCharacter && !isChord) return { action: "type", text: key };
  if (!isCharacter && !NAMED_KEYS.test(key)) return null;
  const name = { " ": "space", "+": "plus" }[key] ?? key.toLowerCase();
  return { action: "press", keys: [...heldKeys(event), name].join("+") };
}

/** In the pixels of the VM's screen, however the picture is scaled. */
export function pointOf(event: MouseEvent, canvas: HTMLCanvasElement): Point {
  const box = canvas.getBoundingClientRect();
  const scaled = (share: number, size: number): number =>
    Math.max(0, Math.min(size - 1, Math.floor(share * size)));
  return {
    x: scaled((event.clientX - box.left) / box.width, canvas.width),
    y: scaled((event.clientY - box.top) / box.height, canvas.height),
  };
}

export function inputOfRelease(event: MouseEvent, from: Point, to: Point): Input {
  const common = { ...from, button: BUTTONS[event.button], keys: heldKeys(event).join("+") || undefined };
  if (Math.hypot(to.x - from.x, to.y - from.y) < LEAST_DRAG_PIXELS) return { action: "click", ...common };
  return { action: "drag", ...common, to_x: to.x, to_y: to.y };
}

/** Joins it to the last one where it can, since each costs a call and up to 0.3 s. */
export function enqueue(queue: Input[], input: Input): void {
  const last = queue.at(-1);
  if (last?.action === "type" && input.action === "type") last.text = `${last.text}${input.text}`;
  else if (last?.action !== "scroll" || input.action !== "scroll") queue.push(input);
}
