// One recipe: its graph, what `explain` says of it, its findings and the module that it compiles to.

import { choosing } from "../address.js";
import { page } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { card, facts, fold, heading, toneOf } from "../parts/basics.js";
import { drawGraph } from "../parts/graph.js";
import { excerptView } from "../parts/node.js";
import { sourceView } from "../parts/source.js";
import { askToStart } from "../parts/starting.js";

export const load = async ({ id, choices }) => (await page("recipes", { recipe: id, node: choices.node })).recipe;
export const title = (recipe) => recipe.name;
export const heeds = () => false;

export function view(recipe, { choices }) {
  const { name, description, origin, task_class, path, graph, findings, module } = recipe;
  return [
    h(
      "header.stack.tight",
      heading(name, graph && h("button.primary", { onclick: () => askToStart(name) }, "Run")),
      h("p", description),
      facts({ From: origin, "Task class": task_class, Nodes: graph?.nodes.length, Folder: h("code", path) }),
    ),
    graph && planView(recipe, choices.node),
    findingsView(findings),
    module &&
      card(
        "Generated module",
        sourceView(module.text),
        module.cut && h("span.muted", `the start of ${count(module.size, "character")}`),
      ),
  ];
}

function planView(recipe, chosen) {
  const { graph, explanation } = recipe;
  const node = graph.nodes.find((each) => each.name === chosen);
  const nodes = graph.nodes.map((each) => ({
    ...each,
    state: undefined,
    about: about(each),
    href: choosing({ node: each.name }),
  }));
  const drawn = drawGraph(nodes, graph.edges, node?.name);
  const words = card("What it does", h("div.body.stack", explanation.map(sectionView)));
  return h(
    "div.split",
    { class: drawn.wide && "wide" },
    drawn.view,
    h("div.stack", node && nodeView(node, recipe), words),
  );
}

const outline = (rows) =>
  h(
    "dl.outline",
    rows.map(([name, text]) => [h("dt.muted", name), h("dd", text)]),
  );

function sectionView({ title, before, rows, after }) {
  return h(
    "section.stack.tight",
    { key: title, "aria-label": title },
    h("h3", title),
    before && h("p", before),
    rows.length > 0 && outline(rows),
    after && h("p.muted", after),
  );
}

/** The engine adds `accept`, so it has no source. */
function nodeView({ name }, { node: source, explanation }) {
  const { description, prompt, prompt_path, runs } = source ?? {};
  const said = explanation
    .filter((section) => section.title !== "Parameters")
    .flatMap(({ title, rows }) => rows.filter((row) => row[0] === name).map((row) => [title.split(":")[0], row[1]]));
  return h(
    "section.card",
    { key: `node ${name}`, id: "panel", tabindex: -1, "aria-label": `Node ${name}` },
    h("header.row", h("h2.grow", name), h("a.button.quiet", { href: choosing({ node: "" }) }, "Close")),
    h(
      "div.body.stack",
      description && h("p", description),
      outline(runs ? [["Runs", h("code.prose", runs)], ...said] : said),
      prompt && fold({ open: true }, [h("span.grow", "Prompt"), h("code.muted", prompt_path)], excerptView(prompt)),
    ),
  );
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
