// A table of runs, and the links between the pages of a long list.

import { choosing } from "../address.js";
import { h } from "../dom.js";
import { money } from "../format.js";
import { badge, runLink, statusOf, table, when } from "./basics.js";

export const runsTable = (runs) =>
  table(runs, (run) => run.run_id, [
    ["Run", (run) => [runLink(run.run_id, run.title), h("p", h("code", run.run_id))], "main"],
    ["Recipe", (run) => run.recipe],
    ["Status", (run) => badge(statusOf(run))],
    ["Verdict", (run) => badge(run.verdict)],
    ["Cost", (run) => money(run.cost_usd), "right"],
    ["Started", (run) => when(run.created_at), "right"],
  ]);

export const pager = (before, next) =>
  (before || next) &&
  h(
    "div.row",
    before && h("a.button", { href: choosing({ before: "" }) }, "Newest"),
    next && h("a.button", { key: "older", href: choosing({ before: next }) }, "Older"),
  );

/** For a list whose order changes as its rows do, and which is therefore paged by position. */
export const offsetPager = (offset, next) =>
  (offset || next) &&
  h(
    "div.row",
    offset && h("a.button", { href: choosing({ offset: "" }) }, "First page"),
    next && h("a.button", { key: "next", href: choosing({ offset: next }) }, "Next page"),
  );
