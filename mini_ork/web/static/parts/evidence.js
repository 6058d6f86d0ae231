// A file of a run, fetched each time that its fold is opened.

import { file } from "../api.js";
import { h } from "../dom.js";
import { redraw } from "../signals.js";
import { fold, problemView, textBlock } from "./basics.js";

const opened = new Map();

export function evidenceFold(run, path, summary, ...before) {
  const key = `${run}/${path}`;
  const ontoggle = async ({ target }) => {
    if (!target.open) return;
    opened.set(key, await file(run, path).then(textBlock, problemView));
    redraw();
  };
  const content = path && [h("p.note", h("code.prose", path)), opened.get(key) ?? h("p.note", "Loading…")];
  return fold(
    { key, ontoggle: path ? ontoggle : null },
    summary,
    before,
    content || h("p.note", "It left no evidence."),
  );
}
