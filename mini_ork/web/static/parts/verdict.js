// A run's verdict, with its levels and its verifiers.

import { h } from "../dom.js";
import { words } from "../format.js";
import { badge, card, prose } from "./basics.js";
import { evidenceFold } from "./evidence.js";

const FINDINGS = {
  relation: "went from red to green",
  differential: "stayed green",
  unrelated: "stayed green, away from the change",
  regression: "turned red",
  incomplete: "stayed red",
  ungrounded: "failed, but nothing asks for it",
  dropped: "could not be used",
};

export function verdictView({ run, levels, verifiers, challenge }) {
  if (run.status === "nothing_to_do") return null;
  const others = verifiers.filter(({ name }) => !challenge || name !== "challenge");
  const body = h(
    "div.body.stack.tight",
    !run.verdict && h("p.muted", "No verdict yet. Each verifier appears here as it answers."),
    Object.keys(levels).length > 0 && statusRows(levels),
    others.map((verifier) => verifierView(run, verifier)),
    challenge && challengeView(run, challenge),
  );
  return card("Verdict", body, badge(run.verdict));
}

export function statusRows(rows) {
  const row = ([name, { status, detail }]) =>
    h("div", { key: name }, h("span", words(name)), h("span", badge(status)), h("span.muted", prose(detail)));
  return h("div.levels", Object.entries(rows).map(row));
}

function challengeView(run, { summary, lane, findings, ...answer }) {
  const tried = findings.map(({ file, test, finding }) => `${test || file} ${FINDINGS[finding]}.`);
  const notes = [lane && `Written on the lane ${lane}.`, ...tried];
  return verifierView(run, { ...answer, name: "challenge", detail: summary, notes });
}

function verifierView(run, { name, result, evidence, detail, notes = [], already_failing = [] }) {
  const old = already_failing.map((test) => `Failed before the run too: ${test}`);
  const remarks = [...new Set([detail, ...notes, ...old])].filter(Boolean);
  const [gist] = (detail ?? "").split("\n\n");
  const summary = [h("strong", name), h("span.muted.grow", prose(gist)), badge(result)];
  return evidenceFold(run.run_id, evidence, summary, remarks.length > 0 && h("div.body.prose", prose(remarks.join("\n"))));
}
