// A run's documents, and the work that an inbox item asks about.

import { page } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { redraw } from "../signals.js";
import { fold, problemView, textBlock } from "./basics.js";
import { diffView, loadDiff } from "./diff.js";
import { markdownView } from "./markdown.js";

const judged = new Map(); // What was asked about never changes, so it is fetched once.
const keyOf = (item) => `${item.run_id}.${item.id}.${item.digest}`;
let latest = {};

/** The documents of a run's page, if it has any. They are read again only when a node has ended. */
export async function documentsOf({ run, timeline }) {
  const key = JSON.stringify([run.run_id, run.status, timeline.map((each) => each.ended_at)]);
  if (latest.key !== key) latest = { key, found: await page("documents", { run: run.run_id }) };
  return latest.found.document_count ? latest.found : null;
}

export function documentsView({ documents, document_count, problems }) {
  const left = document_count - documents.length;
  return [
    problems.map((message) => problemView({ message })),
    documents.map((each) => fold({ key: each.path, open: each.foremost }, h("code", each.path), content(each))),
    left > 0 && h("p.muted", `The run's directory has ${count(left, "more document")}.`),
  ];
}

function content({ text, markdown, size, cut }) {
  if (text === null) return h("p.note", "This file is damaged.");
  return [
    markdown ? h("div.document", { tabindex: 0 }, markdownView(markdown)) : textBlock(text),
    cut && h("p.note", `This is the start of ${count(size, "character")}.`),
  ];
}

/** For a page's `load`: an open item is drawn whole at once, so that its buttons never move. */
export const loadJudged = (items) => Promise.all(items.filter((item) => item.status === "open").map(fetchJudged));

async function fetchJudged(item) {
  if (!item.digest || judged.get(keyOf(item))?.work) return;
  const both = Promise.all([page("documents", { run: item.run_id, item: item.id }), loadDiff(item.run_id, item.id)]);
  judged.set(keyOf(item), await both.then(([work, diff]) => ({ work, diff }), (problem) => ({ problem })));
}

export function judgedView(item) {
  if (!item.digest) return null; // A cap is about no work.
  const found = judged.get(keyOf(item));
  const view = h("div.stack.tight.judged", found ? workView(found) : h("p.muted", "Loading…"));
  if (item.status === "open") return view;
  const ontoggle = ({ target }) => target.open && fetchJudged(item).then(redraw);
  return fold({ ontoggle }, "The work as it was when asked", view);
}

function workView({ work, diff, problem }) {
  if (problem) return problemView(problem);
  if (!work.kept && !work.problems.length) return h("p.muted", "The run kept no copy of the work at this question.");
  return [
    diff.problems.map((message) => problemView({ message })),
    documentsView(work),
    diffView(diff),
    !diff.file_count && !work.document_count && h("p.muted", "The run had made nothing yet."),
  ];
}
