// Why a run ended as it did: its cause, its levels and its verifiers.

import { h } from "../dom.js";
import { words } from "../format.js";
import { badge, card } from "./basics.js";
import { evidenceFold } from "./evidence.js";

const MEANINGS = {
  PROVEN: "The work passed its verifiers.",
  REFUTED: "A check found the work wrong.",
  UNVERIFIED: "The work could not be judged, which says nothing against it.",
  VACUOUS: "The checks ran, but measured nothing.",
  nothing_to_do: "The run found nothing to do, so there is no work to judge.",
};

export function verdictView({ run, levels, verifiers, challenge }) {
  const level = ([name, { status, detail }]) =>
    h("div", { key: name }, h("span", words(name)), h("span", badge(status)), h("span.muted", detail));
  const body = h(
    "div.body.stack.tight",
    h("p.muted", MEANINGS[run.verdict ?? run.status] ?? "No verdict yet. Each verifier appears here as it answers."),
    Object.keys(levels).length > 0 && h("div.levels", Object.entries(levels).map(level)),
    verifiers.map((verifier) => verifierView(run, verifier)),
    challenge &&
      !verifiers.some(({ name }) => name === "challenge") &&
      verifierView(run, { ...challenge, name: "challenge", detail: challenge.summary }),
  );
  return card("Verdict", body, badge(run.verdict));
}

function verifierView(run, { name, result, evidence, detail, notes = [], already_failing = [] }) {
  const remarks = [detail, ...notes, ...already_failing.map((test) => `Failed before the run too: ${test}`)].filter(
    Boolean,
  );
  const summary = [h("strong", name), h("span.muted.grow", detail), badge(result)];
  return evidenceFold(run.run_id, evidence, summary, remarks.length > 0 && h("div.body.prose", remarks.join("\n")));
}

export function causeView({ run, cause, inbox }) {
  if (!cause || inbox.length) return null;
  const where = [cause.step ?? cause.source, words(cause.reason)].filter(Boolean).join(": ");
  return h(
    "div.notice.stack.tight",
    { class: cause.blame === "work" ? "bad" : "doubt" },
    h("p", h("strong", where), h("span.muted", ` · the trouble is with the ${cause.blame}`)),
    [cause.detail, cause.no_progress].filter(Boolean).map((text) => h("p.prose", text)),
    cause.evidence && evidenceFold(run.run_id, cause.evidence, "Evidence"),
  );
}
