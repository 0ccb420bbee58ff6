/** Takes the focus out of a terminal or a screen, where Tab and Escape are the sandbox's. */
export const WAY_OUT = "Ctrl+]";

export const isWayOut = (event: KeyboardEvent): boolean => event.ctrlKey && event.code === "BracketRight";
