// The pieces that most pages are made of.

import { choosing, link } from "../address.js";
import { h } from "../dom.js";
import { ago, count, moment, sentence, words } from "../format.js";

const MOST_CHARACTERS = 200_000;
const TONES = {
  good: "succeeded pass accepted published delivered proven approved done active nothing_to_do",
  bad: "failed fail refuted rolled_back rejected error",
  wait: "waiting blocked escalated open interrupted held overdue stopped warning",
  doubt: "unverified vacuous",
  busy: "running",
};

export const toneOf = (state) =>
  Object.keys(TONES).find((tone) => TONES[tone].split(" ").includes(state.toLowerCase())) ?? "idle";
export const badge = (state) => state && h("span.badge", { class: toneOf(state) }, words(state));

/** A run is `published` once its change is on a branch of its own, which is not yet where anyone uses it. */
export function statusOf({ status, branch, delivered_at }) {
  if (delivered_at) return "delivered";
  return status === "published" && branch ? "not_delivered" : status;
}

export const when = (at) => at && h("time.muted", { title: moment(at) }, ago(at));
export const runLink = (id, label = h("code", id)) => h("a", { href: link("runs", id) }, label);

/** Our own sentences, where `this` is a command. */
export const prose = (text) =>
  text.split(/(?<!`)`([^`\n]+)`(?!`)/).map((part, index) => (index % 2 ? h("code", part) : part));

export const heading = (title, ...more) => h("div.row", h("h1.grow", title), more);

export function card(title, content, ...tools) {
  return h("section.card", { key: title, "aria-label": title }, h("header.row", h("h2.grow", title), tools), content);
}

export function empty(title, advice, next) {
  return h("div.empty", h("h2", title), h("p", prose(advice)), typeof next === "string" ? h("code", next) : next);
}

export function problemView({ message, fix }) {
  return h("div.notice.bad", { role: "alert" }, h("p.prose", prose(sentence(message))), fix && fixView(fix));
}

/** An error as a run records it: a message, and perhaps a last line with its fix. */
export function recordedErrorView(text) {
  const [message, fix] = text.split("\nFix: ");
  return [h("p.prose", prose(sentence(message))), fix && fixView(fix)];
}

/** A fix is worded for a terminal too. Its alternatives that are a bare option of some command are left out. */
export function fixView(fix) {
  const usable = fix.split(/[,;] or /).filter((way) => !/(^|\s)--[a-z]/.test(way.replace(/`[^`]*`/g, "")));
  return usable.length > 0 && h("p.prose", "Fix: ", prose(usable.join(", or ")));
}

/** A fact without a value is left out. */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    given.map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))),
  );
}

/** A column is `[heading, cell(row), class]`. */
export function table(rows, keyOf, columns) {
  const line = (row) =>
    h(
      "tr",
      { key: keyOf(row) },
      columns.map(([name, cell, kind]) => h("td", { class: kind, "data-name": name }, cell(row))),
    );
  const head = h(
    "tr",
    columns.map(([name, , kind]) => h("th", { class: kind, scope: "col" }, name)),
  );
  return h("div.scroll", h("table", h("thead", head), h("tbody", rows.map(line))));
}

/** Links that set one choice in the address. */
export function chooser(style, choice, current, labels, others = {}) {
  const option = ([value, label]) =>
    h(
      "a",
      { key: value, href: choosing({ ...others, [choice]: value }), "aria-current": value === current && "true" },
      label,
    );
  return h(`nav.${style}`, { "aria-label": sentence(choice) }, Object.entries(labels).map(option));
}

export const fold = (props, summary, ...content) => h("details.fold", props, h("summary", summary), content);

export function textBlock(text) {
  const hidden = text.length - MOST_CHARACTERS;
  return [
    h("pre.text", { tabindex: 0 }, text.slice(0, MOST_CHARACTERS) || h("span.muted", "Empty.")),
    hidden > 0 && h("p.note", `The file in the run's directory has ${count(hidden, "more character")}.`),
  ];
}
