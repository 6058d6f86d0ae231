// A generated module, with line numbers and a little colour.

import { h } from "../dom.js";

const PIECES =
  /(#.*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\b(?:def|return|if|else|from|import|or|and|not|lambda|True|False|None)\b)/;
const TONES = { "#": "idle", '"': "good", "'": "good" };

export function sourceView(text) {
  const piece = (part, index) => (index % 2 ? h("span", { class: TONES[part[0]] ?? "doubt" }, part) : part);
  const line = (code, index) => h("div.line", h("span.number", index + 1), h("code", code.split(PIECES).map(piece)));
  return h("div.source", { tabindex: 0 }, text.trimEnd().split("\n").map(line));
}
