// The list of runs.

import { page } from "../api.js";
import { h } from "../dom.js";
import { words } from "../format.js";
import { chooser, empty, heading } from "../parts/basics.js";
import { pager, runsTable } from "../parts/lists.js";
import { askToStart } from "../parts/starting.js";

const STATUSES = [
  "running",
  "blocked",
  "escalated",
  "interrupted",
  "planned",
  "published",
  "accepted",
  "nothing_to_do",
  "failed",
  "rolled_back",
  "unverified",
  "vacuous",
];
const FILTERS = Object.fromEntries([["", "all"], ...STATUSES.map((status) => [status, words(status)])]);

export const load = ({ choices: { status, before } }) => page("runs", { status, before });

export function view({ runs, next }, { choices: { status = "", before } }) {
  const unused = !runs.length && !status && !before;
  return [
    heading("Runs", !unused && chooser("pills", "status", status, FILTERS, { before: "" })),
    h(
      "div.card",
      runs.length ? runsTable(runs) : unused ? firstRun() : empty("No such runs", "Choose “all” to see every run."),
    ),
    pager(before, next),
  ];
}

function firstRun() {
  const advice =
    "Start one here, or with `mini-ork run RECIPE kickoff.md`. Either way it appears on this page as it happens.";
  return empty("No runs yet", advice, h("button.primary", { onclick: () => askToStart() }, "Start a run"));
}
