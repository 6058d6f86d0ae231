// What waits for a person.

import { page } from "../api.js";
import { h } from "../dom.js";
import { chooser, empty, heading } from "../parts/basics.js";
import { pager } from "../parts/lists.js";
import { questionView } from "../parts/question.js";

const ADVICE = "A run asks here when it reaches a review, a gate or a budget cap, or when a failure escalates.";

export const load = ({ choices: { all, before } }) => page("inbox", { all, before });

export const view = ({ items, next }, { choices: { all = "", before } }) =>
  h(
    "div.stack.narrow",
    heading("Inbox", chooser("pills", "all", all, { "": "open", true: "all" }, { before: "" })),
    items.length ? items.map(questionView) : h("div.card", empty("Nothing waits for you", ADVICE)),
    pager(before, next),
  );
