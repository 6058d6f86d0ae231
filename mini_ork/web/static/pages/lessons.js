// What earlier runs have taught.

import { page } from "../api.js";
import { h } from "../dom.js";
import { badge, chooser, empty, facts, fold, heading, runLink, textBlock, when } from "../parts/basics.js";
import { offsetPager } from "../parts/lists.js";

const ADVICE =
  "When a run fails, is fixed and ends PROVEN, the fix is kept here and shown to the same node on similar tasks.";

export const load = ({ choices: { all, offset } }) => page("lessons", { all, offset, limit: 200 });

export const view = ({ lessons, next }, { choices: { all = "", offset } }) =>
  h(
    "div.stack.narrow",
    heading("Lessons", chooser("pills", "all", all, { "": "active", true: "all" }, { offset: "" })),
    lessons.length ? lessons.map(lessonView) : h("div.card", empty("No lessons yet", ADVICE)),
    offsetPager(offset, next),
  );

function lessonView({ id, status, recipe, node, run_id, summary, text, created_at, seen, held, failed }) {
  return h(
    "section.card",
    { key: id },
    h("header.row", h("h2.grow.prose", summary || `Lesson ${id}`), when(created_at), badge(status)),
    h(
      "div.body.stack.tight",
      facts({ Lesson: id, Recipe: recipe, Node: node, From: runLink(run_id), Seen: seen, Held: held, Failed: failed }),
      text && fold({}, "What the node is told", textBlock(text)),
    ),
  );
}
