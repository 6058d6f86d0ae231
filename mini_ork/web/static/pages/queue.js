// Epics and automations.

import { page } from "../api.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { badge, card, empty, heading, prose, runLink, table, when } from "../parts/basics.js";
import { offsetPager } from "../parts/lists.js";

const NO_SCHEDULER = "No scheduler is running, so nothing in the queue will start. Run `mini-ork scheduler`.";
const OVERDUE = "It is overdue: nothing has started it. Check that `mini-ork automations tick` runs every minute.";

export const load = ({ choices: { offset } }) => page("queue", { offset });

// A scheduler that starts or stops writes nothing, so no event tells of it.
export const ticks = ({ epics, queued }) => queued > 0 || epics.some((epic) => epic.status === "running");

export const view = ({ epics, next, queued, scheduler, automations }, { choices: { offset } }) => [
  heading("Queue"),
  queued > 0 && !scheduler && h("p.notice.wait", { role: "status" }, prose(NO_SCHEDULER)),
  automations.length > 0 && card("Automations", automationsTable(automations)),
  card("Epics", epics.length ? epicsTable(epics) : noEpics()),
  offsetPager(offset, next),
  !automations.length && card("Automations", noAutomations()),
];

const noEpics = () =>
  empty(
    "No epics",
    "An epic is a run that waits for its turn and for the epics before it. `mini-ork scheduler` runs them.",
    "mini-ork epics add --help",
  );

const noAutomations = () =>
  empty("No automations", "An automation starts a recipe on a schedule.", "mini-ork automations add --help");

const epicsTable = (epics) =>
  table(epics, (epic) => epic.id, [
    ["#", (epic) => epic.id, "right"],
    [
      "Epic",
      (epic) => [epic.run_id ? runLink(epic.run_id, epic.title) : h("strong", epic.title), h("p", epic.reason)],
      "main",
    ],
    ["Recipe", (epic) => epic.recipe],
    ["After", (epic) => epic.parents.map((id) => `#${id}`).join(", ")],
    ["Priority", (epic) => epic.priority, "right"],
    ["Status", (epic) => badge(epic.status)],
    ["Added", (epic) => when(epic.created_at), "right"],
  ]);

const automationsTable = (automations) =>
  table(automations, (each) => each.name, [
    ["Automation", (each) => [h("strong", each.name), h("p", each.refusal), h("p", prose(whyNotStarted(each)))], "main"],
    ["Recipe", (each) => each.recipe],
    ["Schedule", (each) => [h("code", each.cron), " ", h("span.muted", each.zone)]],
    ["Next", (each) => [moment(each.next_slot), " ", badge(each.held ? "held" : each.overdue && "overdue")]],
    ["Last run", lastRun],
  ]);

const whyNotStarted = ({ held, overdue }) => (held ? `It is held: ${held}.` : overdue ? OVERDUE : "");

function lastRun({ last_run_id, last_status }) {
  if (!last_run_id) return h("span.muted", "none yet");
  const exists = !["starting", "refused", "removed"].includes(last_status);
  return exists ? runLink(last_run_id, badge(last_status)) : badge(last_status);
}
