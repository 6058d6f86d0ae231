// What a run's page leads with: the round that stopped it, the tests that turned, and what was sent back on the way.

import { h } from "../dom.js";
import { count, sentence, words } from "../format.js";
import { badge, card, fixView, fold, prose, textBlock } from "./basics.js";
import { evidenceFold } from "./evidence.js";
import { statusRows } from "./verdict.js";

const LEAD_LINES = 6;
const MEANINGS = {
  PROVEN: "The work passed its verifiers.",
  REFUTED: "A check found the work wrong.",
  UNVERIFIED: "The work could not be judged, which says nothing against it.",
  VACUOUS: "The checks ran, but measured nothing.",
  nothing_to_do: "The run found nothing to do, so there is no work to judge.",
  interrupted: "It was stopped before it reached a verdict. Its work is kept.",
};
const BLAMES = {
  environment: "The trouble is with the environment, not the work.",
  provider: "The trouble is with the model's provider, not the work.",
  budget: "It reached a spending cap.",
};

export function reasonsView(data) {
  const { run, inbox, setbacks } = data;
  const cause = !inbox.length && data.cause;
  const last = cause && setbacks.find(({ node, detail }) => node === cause.step && detail === cause.detail);
  const meaning = MEANINGS[run.verdict ?? run.status];
  const parts = [
    meaning && !inbox.length && h("p", h("strong", meaning), " ", !cause && prose(data.summary ?? "")),
    cause && causeView(run, cause, data.graph.nodes.length > 1 && last?.round),
    data.certificate && certificateView(data.certificate),
    testsView("Turned red", "bad", data.turned_red),
    testsView("Turned green", "good", data.turned_green),
    !inbox.length && section("Changed expectations", data.expectations.map(expectationView)),
    section("Counter-examples", data.counter_examples.map(counterExampleView)),
    section("Left out", data.failed_items.map((item) => failedItemView(run, item))),
    section("Earlier rounds", setbacks.filter((each) => each !== last).map((each) => setbackView(run, each))),
    section("Also", data.notes.map((note) => h("p.prose.muted", prose(note)))),
  ];
  const title = run.status === "running" || inbox.length ? "So far" : "Outcome";
  return parts.some(Boolean) && card(title, h("div.body.stack.reasons", parts));
}

const section = (title, content) =>
  content.length > 0 && h("section.stack.tight", { key: title, "aria-label": title }, h("h3", title), content);

function causeView(run, cause, round) {
  const place = cause.step ? `Stopped at ${cause.step}` : "Stopped before the first node";
  const by = cause.source && cause.source !== cause.step && `by ${cause.source}`;
  return h(
    "div.notice.stack.tight",
    { id: "cause", class: cause.blame === "work" && run.verdict !== "VACUOUS" ? "bad" : "doubt" },
    h(
      "p",
      h("strong", [place, by, round && `in round ${round}`].filter(Boolean).join(" ")),
      " ",
      h("span.muted", BLAMES[cause.blame]),
    ),
    findingsView(run, cause),
    cause.no_progress && h("p.prose.muted", sentence(cause.no_progress)),
  );
}

const leadOf = (text) => text.trim().split("\n\n")[0].split("\n").slice(0, LEAD_LINES).join("\n");

/** What a node or a check said: its opening in words, and the output behind it folded. */
function findingsView(run, { reason, detail, blame = "work", evidence }) {
  if (reason === "changes_requested") return vetoView(detail);
  const [said, fix] = blame === "work" ? [detail] : detail.split("\nFix: ");
  const lead = leadOf(said);
  return [
    h("p.prose", prose(lead || sentence(words(reason)))),
    fix && fixView(fix),
    lead !== said.trim() && fold({}, "Details", textBlock(said)),
    evidence && evidenceFold(run.run_id, evidence, "Evidence"),
  ];
}

/** A review is a list of findings, or JSON in whatever shape its recipe asked for. */
export function vetoView(detail) {
  let review;
  try {
    const { verdict, pass, ...rest } = JSON.parse(detail);
    review = rest;
  } catch {
    review = detail.split(/^- /m).filter(Boolean);
  }
  return [h("p", "The reviewer asked for changes."), h("div.veto", inWords(review))];
}

function inWords(value) {
  if (Array.isArray(value)) return h("ul", value.map((each) => h("li", inWords(each))));
  if (value?.constructor !== Object) return h("span.prose", prose(String(value ?? "").trim()));
  return Object.entries(value).map(([name, each]) =>
    h("div", h("span.muted", `${sentence(words(name))}: `), inWords(each)),
  );
}

function setbackView(run, setback) {
  const { node, round, result, reason, detail } = setback;
  const gist = reason === "changes_requested" ? "The reviewer asked for changes." : leadOf(detail);
  const summary = [h("strong", `${node}, round ${round}`), h("span.muted.grow", prose(gist)), badge(result)];
  return fold({ key: `${node} ${round}` }, summary, h("div.body.stack.tight", findingsView(run, setback)));
}

function failedItemView(run, failed) {
  const summary = [h("strong.grow", `${failed.node}: ${failed.item}`), h("span.muted", `failed by ${failed.source}`)];
  return fold({ open: true }, summary, h("div.body.stack.tight", findingsView(run, failed)));
}

function testsView(title, tone, { names, count: total }) {
  const more = total > names.length && h("li.muted", `and ${count(total - names.length, "more test")}`);
  const list = h("ul.tests", { class: tone, tabindex: 0 }, names.map((name) => h("li", h("code", name))), more);
  return total > 0 && section(`${title}: ${count(total, "test")}`, [list]);
}

const labelled = (label, text) => h("div", h("p.note", label), textBlock(text));

function expectationView({ test, file, line, before, after, failure }, index) {
  return fold(
    { open: index < 3 },
    [h("code.grow", test), h("span.muted", line ? `${file}:${line}` : file)],
    h("div.sides", labelled("Before", before), labelled("After", after || "(removed)")),
    failure && h("div.body", fold({}, "What the old form gives now", textBlock(failure))),
  );
}

function counterExampleView({ path, content, rests_on, source, failures, settled }) {
  const state = h("span.badge", { class: settled ? "good" : "bad" }, settled ? "settled" : "fails");
  const output = failures.map(({ test, detail }) => `${test}\n${detail}`).join("\n\n");
  const quoted = source === "task" ? "the task" : source;
  return fold(
    { key: path, open: !settled },
    [h("code", path), h("span.muted.grow", `rests on “${rests_on}” in ${quoted}`), state],
    h("div.sides", labelled("The test", content), labelled("How it failed", output)),
  );
}

const certificateView = ({ stages, check }) =>
  section("Certificate", [statusRows(stages), h("p.muted.prose", "To repeat it: ", h("code", check))]);
