// What waits for a person. While the page is open no card changes its place: a new one comes last, and one that no
// longer waits leaves a gap of its size.

import { page } from "../api.js";
import { h } from "../dom.js";
import { chooser, empty, heading, runLink } from "../parts/basics.js";
import { loadJudged } from "../parts/documents.js";
import { pager } from "../parts/lists.js";
import { questionView } from "../parts/question.js";

const ADVICE = "A run asks here when it reaches a review, a gate or a budget cap, or when a failure escalates.";

export async function load({ choices: { all, before } }) {
  const data = await page("inbox", { all, before });
  await loadJudged(data.items);
  return data;
}

let shown = new Map(); // The items on the page by id, in the order in which they came.

export function view({ items, next }, { choices: { all = "", before } }) {
  const list = `inbox-${all}-${before ?? ""}`;
  if (!document.getElementById(list)) shown = new Map();
  for (const item of items) shown.set(item.id, item);
  const slots = [...shown.values()].map((item) => slot(item, items.includes(item)));
  return h(
    "div.stack.narrow",
    { key: list, id: list },
    heading("Inbox", chooser("pills", "all", all, { "": "open", true: "all" }, { before: "" })),
    slots,
    !items.length && h("div.card", empty("Nothing waits for you", ADVICE)),
    pager(before, next),
  );
}

/** A slot keeps the height that it had when its item was last open. */
function slot(item, listed) {
  const id = `inbox-slot-${item.id}`;
  const height = !(listed && item.status === "open") && document.getElementById(id)?.getBoundingClientRect().height;
  const gone = h("div.card.gone", h("p.muted", `Item ${item.id} has left this list: `, runLink(item.run_id, item.title)));
  return h("div.slot", { key: item.id, id, style: height ? `min-height: ${height}px` : "" }, listed ? questionView(item) : gone);
}
