// The system's colours, unless the reader chose others.

import { redraw } from "./signals.js";

const KEY = "mini-ork.theme";
const THEMES = ["auto", "light", "dark"];

export const theme = () => localStorage.getItem(KEY) ?? THEMES[0];
export const applyTheme = () => (document.documentElement.dataset.theme = theme());

export function nextTheme() {
  localStorage.setItem(KEY, THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  applyTheme();
  redraw();
}
