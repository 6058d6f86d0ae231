// Single-key shortcuts. Tab and Enter reach everything without them.

import { link } from "./address.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { inform } from "./parts/dialog.js";
import { askToStart } from "./parts/starting.js";
import { nextTheme } from "./theme.js";

export const SECTIONS = ["runs", "inbox", "recipes", "costs", "lessons", "queue"];

const KEYS = new Map([
  ...SECTIONS.map((name, index) => [`${index + 1}`, [sentence(name), () => location.assign(link(name))]]),
  ["j", ["Next run, recipe or node", () => step(1)]],
  ["k", ["Previous run, recipe or node", () => step(-1)]],
  ["/", ["Search the list of runs", () => document.querySelector("input[type=search]")?.focus()]],
  ["n", ["New run", () => askToStart()]],
  ["t", ["Change the theme", nextTheme]],
  ["?", ["This list", showKeys]],
]);

export function onKey(event) {
  const typing = event.target.closest("input, textarea, select") || document.querySelector("dialog[open]");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)[1]();
}

export function showKeys() {
  const line = ([key, [label]]) => h("p.row", h("kbd", key), label);
  inform("Keys", h("div.stack.tight", [...KEYS].map(line)));
}

function step(by) {
  const stops = [...document.querySelectorAll("main td.main > a, main a.node")];
  const now = stops.indexOf(
    stops.includes(document.activeElement) ? document.activeElement : document.querySelector(".node[aria-current]"),
  );
  stops[now < 0 ? 0 : now + by]?.focus();
}
