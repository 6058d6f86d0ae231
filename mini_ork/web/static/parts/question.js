// An inbox item, with its two answers.

import { link } from "../address.js";
import { post } from "../api.js";
import { h } from "../dom.js";
import { sentence } from "../format.js";
import { announce, redraw, reload } from "../signals.js";
import { badge, problemView, prose, recordedErrorView, runLink, when } from "./basics.js";
import { inform } from "./dialog.js";
import { judgedView } from "./documents.js";
import { draft, draftBox, dropDraft } from "./drafts.js";
import { evidenceFold } from "./evidence.js";

const KINDS = {
  human: "Review",
  escalation: "Escalation",
  budget: "Budget",
  gate: "Gate",
  check: "Plan check",
  expectation: "Changed tests",
  dispute: "Disputed test",
};
const ABOUT_THE_WORK = ["human", "gate", "budget"]; // They have no evidence but the work itself.
const sending = new Set();

export function questionView(item) {
  const open = item.status === "open";
  return h(
    "section.card",
    { key: item.id, class: open && "question", "aria-label": `Inbox item ${item.id}` },
    h(
      "header.row",
      h("h2", `${KINDS[item.kind]} at ${item.step}`),
      h("span.grow", runLink(item.run_id, item.title)),
      when(item.answered_at ?? item.created_at),
      badge(item.status),
    ),
    h(
      "div.body.stack.tight",
      item.kind === "budget" ? recordedErrorView(item.summary) : h("p.prose", prose(sentence(item.summary))),
      !ABOUT_THE_WORK.includes(item.kind) && evidence(item),
      judgedView(item),
      open ? answers(item) : item.note && h("p.prose.muted", `Note: ${item.note}`),
    ),
  );
}

/** An item names its evidence by a whole path, and only a run's own files are served. */
function evidence({ run_id, evidence: path }) {
  const [, inRun] = path.split(`/runs/${run_id}/`);
  return inRun ? evidenceFold(run_id, inRun, "Evidence") : path && h("p.muted", "Evidence: ", h("code.prose", path));
}

function answers(item) {
  const busy = sending.has(item.id) && "true";
  const button = (style, verb) =>
    h(style, { "aria-disabled": busy, onclick: () => busy || answer(item, verb) }, sentence(verb));
  return [
    h(
      "p.muted",
      h("strong", "If you approve: "),
      prose(item.if_approved),
      h("br"),
      h("strong", "If you reject: "),
      prose(item.if_rejected),
    ),
    draftBox(draftOf(item), { rows: 2, "aria-label": "Note", placeholder: "A note for the models. A rejection needs one." }),
    h(
      "div.row",
      button("button.primary", "approve"),
      button("button.danger", "reject"),
      h("a", { href: link("runs", item.run_id) }, "See the run"),
    ),
  ];
}

const draftOf = (item) => `inbox.${item.run_id}.${item.id}`;

async function answer(item, verb) {
  sending.add(item.id);
  redraw();
  try {
    const { status, message } = await post(`inbox/${item.id}/${verb}`, { note: draft(draftOf(item)) });
    dropDraft(draftOf(item));
    announce(`${sentence(status)}. ${message}`);
  } catch (problem) {
    inform(`Inbox item ${item.id}`, problemView(problem));
  }
  sending.delete(item.id);
  reload();
}
