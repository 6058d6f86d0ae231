// What a run's agents are doing, newest first, and a box to steer them.

import { post } from "../api.js";
import { h } from "../dom.js";
import { duration } from "../format.js";
import { announce, redraw, reload } from "../signals.js";
import { badge, card, problemView } from "./basics.js";
import { draft, draftBox, dropDraft } from "./drafts.js";

const sending = new Set();
const problems = new Map();
const draftOf = (run) => `steer.${run.run_id}`;

export function activityView({ run, tool_calls, steering_notes, can_steer }) {
  const running = run.status === "running";
  const steers = running && can_steer;
  const entries = [
    ...tool_calls.map((call) => [call.at, callView(call, running)]),
    ...steering_notes.map((note) => [note.at, noteView(note)]),
  ];
  const rows = entries.toSorted(([a], [b]) => b - a).map(([, row]) => row);
  const body = h(
    "div.body.stack.tight",
    steers && steerBox(run),
    rows.length > 0 ? h("ol.activity", { tabindex: 0 }, rows) : h("p.muted", "Tool calls appear here as they are made."),
  );
  return (steers || rows.length > 0) && card("Activity", body);
}

function callView({ id, node, item, name, subject, result, failed, seconds, ended }, running) {
  const end = [h("span", { class: failed ? "bad" : "muted" }, result), h("span.muted", duration(seconds))];
  return h(
    "li",
    { key: id },
    h("span.muted", item ? `${node}[${item}]` : node),
    h("strong", name),
    h("code.grow", subject),
    ended ? end : badge(running ? "running" : "interrupted"),
  );
}

const noteView = ({ at, text }) => h("li", { key: at }, h("strong", "You"), h("span.prose.grow", text));

function steerBox(run) {
  const onsubmit = (event) => {
    event.preventDefault();
    if (!sending.has(run.run_id)) steer(run, event.target.elements.note);
  };
  const placeholder = "Tell the agents what to do differently. They read it at their next turn.";
  return [
    h(
      "form.steer",
      { onsubmit },
      draftBox(draftOf(run), { name: "note", rows: 1, required: true, "aria-label": "Steer", placeholder }),
      h("button", { "aria-disabled": sending.has(run.run_id) && "true" }, "Steer"),
    ),
    problems.has(run.run_id) && problemView(problems.get(run.run_id)),
  ];
}

async function steer(run, box) {
  const note = box.value;
  sending.add(run.run_id);
  problems.delete(run.run_id);
  redraw();
  try {
    const { running } = await post(`runs/${encodeURIComponent(run.run_id)}/steer`, { note });
    if (draft(draftOf(run)) === note) dropDraft(draftOf(run));
    announce(running ? "The agents read your note at their next turn." : "Your note waits for the run to be resumed.");
  } catch (problem) {
    problems.set(run.run_id, problem);
    announce(`Your note was not sent: ${problem.message}.`); // The box is gone if the run has ended.
  }
  sending.delete(run.run_id);
  reload();
}
