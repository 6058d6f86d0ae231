// Epics and automations.

import { page } from "../api.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { badge, card, empty, heading, runLink, table, when } from "../parts/basics.js";

export const load = () => page("queue");

export const ticks = ({ epics }) => epics.some((epic) => epic.status === "running");

export const view = ({ epics, automations }) => [
  heading("Queue"),
  card("Epics", epics.length ? epicsTable(epics) : noEpics()),
  card("Automations", automations.length ? automationsTable(automations) : noAutomations()),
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
    ["Automation", (each) => [h("strong", each.name), h("p", each.refusal)], "main"],
    ["Recipe", (each) => each.recipe],
    ["Schedule", (each) => [h("code", each.cron), " ", h("span.muted", each.zone)]],
    ["Next", (each) => moment(each.next_slot)],
    [
      "Last run",
      (each) => (each.last_run_id ? runLink(each.last_run_id, badge(each.last_status)) : h("span.muted", "none yet")),
    ],
  ]);
