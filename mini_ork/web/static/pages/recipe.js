// One recipe: its graph, its findings and the module that it compiles to.

import { page } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { card, facts, heading, toneOf } from "../parts/basics.js";
import { drawGraph } from "../parts/graph.js";
import { sourceView } from "../parts/source.js";
import { askToStart } from "../parts/starting.js";

export const load = async ({ id }) => (await page("recipes", { recipe: id })).recipe;
export const title = (recipe) => recipe.name;
export const heeds = () => false;

export function view({ name, description, origin, task_class, path, graph, findings, module }) {
  const drawn =
    graph &&
    drawGraph(
      graph.nodes.map((node) => ({ ...node, state: undefined, about: about(node) })),
      graph.edges,
    );
  return [
    h(
      "header.stack.tight",
      heading(name, graph && h("button.primary", { onclick: () => askToStart(name) }, "Run")),
      h("p", description),
      facts({ From: origin, "Task class": task_class, Nodes: graph?.nodes.length, Folder: h("code", path) }),
    ),
    h(
      "div.split",
      { class: (!drawn || drawn.wide) && "wide" },
      h("div.stack", findingsView(findings), drawn?.view),
      module &&
        card(
          "Generated module",
          sourceView(module.text),
          module.cut && h("span.muted", `the start of ${count(module.size, "character")}`),
        ),
    ),
  ];
}

const about = ({ type, lane }) => (lane && lane !== type ? `${type} · ${lane}` : type);

function findingsView(findings) {
  const finding = ({ file, line, column, severity, rule, message, fix }) =>
    h(
      "div.notice",
      { class: toneOf(severity) },
      h("p", h("strong", `${severity}[${rule}] `), h("code.muted", `${file}:${line}:${column}`)),
      h("p.prose", message),
      fix && h("p.prose.muted", `Fix: ${fix}`),
    );
  return card(
    "Findings",
    h(
      "div.body.stack.tight",
      findings.length ? findings.map(finding) : h("p.muted", "The compiler finds nothing wrong."),
    ),
  );
}
