// The list of runs.

import { choosing, here, link } from "../address.js";
import { page } from "../api.js";
import { h } from "../dom.js";
import { words } from "../format.js";
import { empty, heading } from "../parts/basics.js";
import { pager, runsTable } from "../parts/lists.js";
import { askToStart } from "../parts/starting.js";
import { redraw, reload } from "../signals.js";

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
const OUTCOMES = {
  all: {},
  proven: { verdict: "proven" },
  refuted: { verdict: "refuted" },
  unverified: { verdict: "unverified" },
  "not delivered yet": { undelivered: "true" },
};
const LONGEST_SEARCH = 1000;

export const load = ({ choices: { search, status, verdict, undelivered, before } }) =>
  page("runs", { search, status, verdict, undelivered, before });

export function view({ runs, next }, { choices: { search, status, verdict, undelivered, before } }) {
  const unused = !runs.length && !(search || status || verdict || undelivered || before);
  return [
    heading("Runs"),
    !unused && filters(here().choices), // What is being typed is ahead of what has been loaded.
    h("div.card", runs.length ? runsTable(runs) : unused ? firstRun() : noMatch()),
    pager(before, next),
  ];
}

function filters({ search = "", status = "", verdict, undelivered }) {
  const outcome = ([label, choices]) => {
    const href = choosing({ verdict: "", undelivered: "", before: "", ...choices });
    const current = choices.verdict === verdict?.toLowerCase() && choices.undelivered === undelivered;
    return h("a", { key: label, href, "aria-current": current && "true" }, label);
  };
  const onchange = (event) => location.assign(choosing({ status: event.target.value, before: "" }));
  return h(
    "div.row.filters",
    { role: "search" },
    h("input", {
      type: "search",
      "aria-label": "Search runs",
      placeholder: "Search the requests",
      maxlength: LONGEST_SEARCH,
      value: search,
      oninput: searchAsTyped,
    }),
    h("nav.pills", { "aria-label": "Verdict filter" }, Object.entries(OUTCOMES).map(outcome)),
    h(
      "select",
      { "aria-label": "Status filter", value: status, onchange },
      h("option", { value: "" }, "any status"),
      STATUSES.map((each) => h("option", { key: each, value: each }, words(each))),
    ),
  );
}

/** It replaces the address, so that Back does not undo one letter at a time. */
function searchAsTyped(event) {
  history.replaceState(history.state, "", choosing({ search: event.target.value, before: "" }));
  redraw(); // The filters' links hold the search, and may be clicked before the list has loaded.
  reload();
}

const noMatch = () =>
  empty("No such runs", "No run fits this search and these filters.", h("a.button", { href: link("runs") }, "Show all"));

function firstRun() {
  const advice =
    "Start one here, or with `mini-ork run RECIPE kickoff.md`. Either way it appears on this page as it happens.";
  return empty("No runs yet", advice, h("button.primary", { onclick: () => askToStart() }, "Start a run"));
}
