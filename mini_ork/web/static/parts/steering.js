// Stop, resume, send back, merge and discard. A dialog shows the server's preview of its action, and sends back what
// it showed, so that the server can refuse if that no longer holds.

import { link } from "../address.js";
import { post, request } from "../api.js";
import { h } from "../dom.js";
import { count, money, sentence, words } from "../format.js";
import { announce, redraw } from "../signals.js";
import { facts, problemView } from "./basics.js";
import { ask, inform } from "./dialog.js";
import { draftBox, dropDraft } from "./drafts.js";

const ACTIONS = { stop, resume, send_back: sendBack, merge, discard };
const STYLES = { merge: "primary", discard: "danger" };
const CAPS = { budget: "the run", daily_budget: "the day" };
let pending = null;

export function steering(data) {
  // A run of `verify` or `certify` has no agent to send work back to.
  const goingOn = data.resume_needs_note ? ["send_back"] : data.can_steer ? ["resume", "send_back"] : ["resume"];
  return data.actions.flatMap((name) => (name === "resume" ? goingOn : name)).map((name) => button(name, data));
}

function button(name, data) {
  const [label, key] = [sentence(words(name)), `${data.run.run_id}.${name}`];
  const onclick = async () => {
    if (pending === key) return;
    pending = key;
    redraw();
    await ACTIONS[name](data).catch((problem) => inform(`Cannot ${words(name)}`, problemView(problem)));
    pending = null;
    redraw();
  };
  return h("button", { key, class: STYLES[name], "aria-disabled": pending === key && "true", onclick }, label);
}

const pathOf = (run, action) => `runs/${encodeURIComponent(run.run_id)}/${action}`;
const preview = async (run, action) => (await request(pathOf(run, action))).json();
const tell = (run, action, body) => post(pathOf(run, action), { ...body, updated_at: run.updated_at });

async function stop({ run }) {
  await post(pathOf(run, "stop"));
  announce("The run has stopped. Its work is kept.");
}

async function resume({ run }) {
  const { cap, edits } = await preview(run, "resume");
  ask({
    title: "Resume this run",
    content: [h("p", "It goes on from where it stopped."), capFields(cap), editFields(edits)],
    verb: "Resume",
    doing: "Resuming…",
    act: (fields) => tell(run, "resume", fields),
  });
}

async function sendBack({ run, resume_needs_note: ended }) {
  const { cap, edits } = await preview(run, "resume");
  const name = `resume.${run.run_id}`;
  const required = !(ended && edits);
  const content = [
    h("p", "The work gets one more round, with your note. Nodes that have finished run again, and are paid for again."),
    h(
      "label",
      required ? "Note" : "Note (leave it empty to have only your edits judged)",
      draftBox(name, { name: "note", rows: 4, required }),
    ),
    capFields(cap),
    editFields(edits),
  ];
  const act = async (fields) => {
    if (required && !fields.note.trim()) throw new Error("the note is empty");
    await tell(run, "resume", fields);
    dropDraft(name);
  };
  ask({ title: "Send this run back", content, verb: "Send back", doing: "Sending it back…", act });
}

function capFields(cap) {
  if (!cap) return null;
  if (!cap.option) return h("p.notice.wait", `It has used its ${cap.name}. Approve its inbox item to allow more.`);
  const placeholder = cap.spent === null ? "none" : `More than ${money(cap.spent)}, or none`;
  return [
    facts({ Cap: cap.size !== null && `${cap.size} ${cap.name}`, [`Spent for ${CAPS[cap.option]}`]: money(cap.spent) }),
    h(
      "label",
      `New cap for ${CAPS[cap.option]}`,
      h("input", { name: cap.option, required: true, autocomplete: "off", placeholder }),
    ),
  ];
}

function editFields(edits) {
  const choice = (value, label) =>
    h("label.option", h("input", { type: "radio", name: "edits", value, required: true }), label);
  return (
    edits &&
    h(
      "fieldset.stack.tight",
      h("legend", `Edited by hand: ${edits}`),
      choice("keep", "Keep the edits. The checks and reviews of the work run again."),
      choice("discard", "Discard the edits. A patch of them stays in the run's evidence."),
    )
  );
}

async function merge({ run, file_count }) {
  const { into } = await preview(run, "merge");
  const content = [
    h("p", `The verified change to ${count(file_count, "file")} becomes one commit on `, h("code", into), "."),
    h("p.muted", "If that branch has moved on, the checks run again first. A merge cannot be cancelled once it begins."),
  ];
  ask({
    title: `Merge “${run.title}” into ${into}?`,
    content,
    verb: "Merge",
    doing: `Merging into ${into}…`,
    act: () => tell(run, "merge", { into }).then(({ message }) => announce(message), awaitAnswer),
  });
}

/** The question is on the page, behind the dialog. */
function awaitAnswer(problem) {
  if (!problem.inbox) throw problem;
  announce(`${sentence(problem.message)}: ${problem.fix}.`);
}

async function discard({ run }) {
  const { losses } = await preview(run, "discard");
  const content = [
    h("p", "Its record, evidence, worktree and branch are removed. This cannot be undone."),
    losses.length > 0 &&
      h(
        "div.notice.bad",
        h("strong", "This would lose work"),
        losses.map((loss) => h("p", sentence(loss))),
      ),
  ];
  const act = async () => {
    await tell(run, "discard", { losses });
    location.replace(link("runs"));
    announce(`Discarded ${run.run_id}.`);
  };
  ask({ title: `Discard “${run.title}”?`, content, verb: "Discard", doing: "Discarding…", danger: true, act });
}
