// Stop, resume, merge and discard.

import { link } from "../address.js";
import { post } from "../api.js";
import { h } from "../dom.js";
import { count, sentence } from "../format.js";
import { announce } from "../signals.js";
import { problemView } from "./basics.js";
import { ask, inform } from "./dialog.js";
import { draftBox, dropDraft } from "./drafts.js";

const ACTIONS = { stop, resume, merge, discard };
const CAPS = { budget: "New cap for the run", daily_budget: "New cap for the day" };
const STYLES = { merge: "primary", discard: "danger" };

export const steering = (data) =>
  data.actions.map((name) =>
    h("button", { key: name, class: STYLES[name], onclick: () => ACTIONS[name](data) }, sentence(name)),
  );

const tell = (run, action, body) => post(`runs/${encodeURIComponent(run.run_id)}/${action}`, body);

function stop({ run }) {
  tell(run, "stop").then(
    () => announce("The run was told to stop. Its work is kept."),
    (problem) => inform("The run was not stopped", problemView(problem)),
  );
}

function resume({ run, cause, resume_needs_note: required }) {
  const name = `resume.${run.run_id}`;
  const content = [
    h(
      "p.muted",
      required
        ? "This run has ended. Your note sends it back for one more round."
        : "It goes on from where it stopped.",
    ),
    h("label", required ? "Note" : "Note (optional)", draftBox(name, { name: "note", rows: 4, required })),
    cause?.blame === "budget" && Object.entries(CAPS).map(capField),
  ];
  ask({
    title: "Resume this run",
    content,
    verb: "Resume",
    act: (fields) => tell(run, "resume", fields).then(() => dropDraft(name)),
  });
}

const capField = ([name, label]) =>
  h("label", `${label} (optional)`, h("input", { name, autocomplete: "off", placeholder: "USD, or none" }));

function merge({ run, file_count }) {
  const content = h(
    "p",
    `The verified change to ${count(file_count, "file")} goes into the branch that the project has checked out.`,
  );
  ask({
    title: `Merge “${run.title}”?`,
    content,
    verb: "Merge",
    act: () => tell(run, "merge").then(({ message }) => announce(message), awaitAnswer),
  });
}

/** The question is on the page, behind the dialog. */
function awaitAnswer(problem) {
  if (!problem.inbox) throw problem;
  announce(`${sentence(problem.message)}: ${problem.fix}.`);
}

function discard({ run }) {
  const content = h("p", "Its record, evidence, worktree and branch are removed. This cannot be undone.");
  const act = () =>
    remove(run, false).catch((problem) => (problem.losses ? insist(run, problem.losses) : Promise.reject(problem)));
  ask({ title: `Discard “${run.title}”?`, content, verb: "Discard", danger: true, act });
}

function insist(run, losses) {
  const content = h(
    "div.notice.bad",
    losses.map((loss) => h("p", sentence(loss))),
  );
  ask({ title: "This would lose work", content, verb: "Discard anyway", danger: true, act: () => remove(run, true) });
}

async function remove(run, force) {
  await tell(run, "discard", { force });
  location.replace(link("runs"));
  announce(`Discarded ${run.run_id}.`);
}
