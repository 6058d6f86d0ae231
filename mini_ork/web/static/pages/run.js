// One run.

import { choosing } from "../address.js";
import { page } from "../api.js";
import { h } from "../dom.js";
import { asText, clip, duration, money, words } from "../format.js";
import { activityView } from "../parts/activity.js";
import { badge, card, chooser, empty, facts, problemView, prose, runLink, statusOf, when } from "../parts/basics.js";
import { diffView, loadDiff } from "../parts/diff.js";
import { documentsOf, documentsView, loadJudged } from "../parts/documents.js";
import { drawGraph } from "../parts/graph.js";
import { runsTable } from "../parts/lists.js";
import { excerptView, nodePanel } from "../parts/node.js";
import { questionView } from "../parts/question.js";
import { reasonsView } from "../parts/reasons.js";
import { steering } from "../parts/steering.js";
import { timelineView, withoutPauses } from "../parts/timeline.js";
import { verdictView } from "../parts/verdict.js";

const TABS = { overview, changes, kickoff };
let lastDiff = {};

export const title = ({ run }) => `${run.title} (${words(statusOf(run))})`;
export const ticks = ({ run }) => run.status === "running";

export async function load({ id, choices }) {
  const data = await page("run", { run: id });
  const named = data.graph.nodes.some((node) => node.name === choices.node);
  const [node, diff] = await Promise.all([named && page("node", { run: id, node: choices.node }), diffOf(data)]);
  const [documents] = await Promise.all([documentsOf(data), loadJudged(data.inbox)]);
  return { ...data, node, diff, documents };
}

/** The change is read and parsed again only when it can have changed. */
async function diffOf({ run, files, timeline }) {
  if (!files.length) return null;
  const key = JSON.stringify([run.run_id, run.status, run.delivered_at, files, timeline.map((each) => each.ended_at)]);
  if (lastDiff.key !== key) lastDiff = { key, diff: await loadDiff(run.run_id) };
  return lastDiff.diff;
}

export function view(data, { choices }) {
  const tab = Object.hasOwn(TABS, choices.tab) ? choices.tab : "overview";
  const made = data.file_count + (data.documents?.document_count ?? 0);
  const labels = { overview: "Overview", changes: `Changes (${made})`, kickoff: "Kickoff" };
  return [
    header(data),
    [...data.problems, ...(data.node?.problems ?? [])].map((message) => problemView({ message })),
    data.inbox.map(questionView),
    data.run.status === "running" && activityView(data),
    reasonsView(data),
    chooser("tabs", "tab", tab, labels),
    h("div.stack", { key: tab }, TABS[tab](data)),
  ];
}

function header(data) {
  const { run } = data;
  return h(
    "header.stack.tight",
    h(
      "div.row",
      h("h1", run.title),
      h("span", { id: "status", role: "status" }, badge(statusOf(run))),
      h("span.grow"),
      h("div.row", steering(data)),
    ),
    facts({
      Run: h("code", run.run_id),
      Recipe: run.recipe,
      "Part of": run.parent_id && runLink(run.parent_id),
      "Follows up": data.follows && runLink(data.follows),
      Started: when(run.created_at),
      Time: duration(withoutPauses(data.timeline).length),
      Cost: money(run.cost_usd),
      Branch: run.branch && h("code", run.branch),
      Delivered: data.delivered_to ? ["to ", h("code", data.delivered_to), " ", when(run.delivered_at)] : when(run.delivered_at),
    }),
    parametersView(data.parameters),
  );
}

function parametersView(parameters) {
  const shown = ([name, value]) => [name, h("code", clip(asText(value), 200))];
  const entries = Object.entries(parameters).map(shown);
  const props = { role: "group", "aria-label": "Parameters" };
  return entries.length > 0 && h("div", props, facts(Object.fromEntries(entries)));
}

function overview(data) {
  const nodes = data.graph.nodes.map((node) => ({ ...node, about: about(node), href: choosing({ node: node.name }) }));
  const panel = data.node && nodePanel(data.node);
  const diff = data.diff && card("Changes", h("div.body.stack.tight", diffView(data.diff)));
  const documents = data.documents && card("Documents", h("div.body.stack.tight", documentsView(data.documents)));
  const past = data.run.status !== "running" && activityView(data);
  const children = data.children.length > 0 && card("Child runs", runsTable(data.children));
  const results = [panel, verdictView(data), documents, diff];
  // The runs of `verify` and `certify` are one step, and a run whose plan is lost may have none. Neither needs a graph.
  if (nodes.length <= 1) return [results, timelineView(data.timeline), past, children];
  const graph = drawGraph(nodes, data.graph.edges, data.node?.node?.name);
  return [
    graph.wide && graph.view,
    h(
      "div.split",
      h("div.stack", !graph.wide && graph.view, timelineView(data.timeline), past),
      h("div.stack", results),
    ),
    children,
  ];
}

function about({ type, state, rounds, seconds, cost_usd }) {
  if (!rounds) return state === "skipped" ? state : (type ?? "");
  return [rounds > 1 && `×${rounds}`, duration(seconds), cost_usd !== 0 && money(cost_usd)].filter(Boolean).join(" · ");
}

function changes({ diff, documents }) {
  if (diff || documents) return [documents && documentsView(documents), diff && diffView(diff)];
  return h("div.card", empty("No changes", "Edits to the project appear here as each node finishes."));
}

function kickoff(data) {
  return h("div.fold", excerptView(data.kickoff));
}
