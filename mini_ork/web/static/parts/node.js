// One node of a run: each round's prompts, replies and output.

import { choosing } from "../address.js";
import { h } from "../dom.js";
import { count, duration, money, sentence, words } from "../format.js";
import { badge, facts, fold, textBlock } from "./basics.js";
import { vetoView } from "./reasons.js";

export function nodePanel({ node, rounds }) {
  const { type, lane, finish_reason: reason } = node;
  const spent = rounds.length > 0 && { Rounds: node.rounds, Time: duration(node.seconds), Cost: money(node.cost_usd) };
  return h(
    "section.card",
    { key: `node ${node.name}`, id: "panel", tabindex: -1, "aria-label": `Node ${node.name}` },
    h(
      "header.row",
      h("h2", node.name),
      badge(node.state),
      h("span.grow"),
      h("a.button.quiet", { href: choosing({ node: "" }) }, "Close"),
    ),
    h(
      "div.body.stack",
      facts({ Type: type, Lane: lane, ...spent, "Finish reason": reason && words(reason) }),
      rounds.toReversed().map(roundView),
      rounds.length === 0 && h("p.muted", unstarted(node)),
    ),
  );
}

function unstarted({ standby, state }) {
  if (standby) return "It runs only if a failure leads to it.";
  return state === "skipped" ? "The run did not reach it." : "It has not started yet.";
}

function roundView({ round, state, finish_reason, detail, seconds, cost_usd, files }) {
  return h(
    "div.stack.tight",
    { key: round },
    h(
      "div.row",
      h("h3", `Round ${round}`),
      badge(state),
      h("span.grow"),
      h("span.muted", `${duration(seconds)} · ${money(cost_usd)}`),
    ),
    detail && (finish_reason === "changes_requested" ? vetoView(detail) : h("p.prose", detail)),
    files.map(fileView),
  );
}

function fileView(file) {
  const name = file.path.split("/").slice(3).join("/") || file.path;
  const label = sentence(name.replace(/^(prompt|reply)(?:-1|-(\d+))?\.\w+$/, "$1 $2").trim());
  const summary = [
    h("span.grow", { title: file.path }, /^(prompt|reply)/.test(name) ? label : name),
    h("span.muted", count(file.size, "character")),
  ];
  return fold({ key: file.path, open: file.size > 0 && !name.includes("prompt") }, summary, excerptView(file));
}

export const excerptView = ({ text, size, cut }) => [
  text === null ? h("p.note", "This file is damaged.") : textBlock(text),
  cut && h("p.note", `This is the start of ${count(size, "character")}.`),
];
