// A plan's graph in SVG, laid out by dagre. It runs downwards, unless running sideways makes it narrower.

import { h } from "../dom.js";
import { words } from "../format.js";
import { Graph, layout } from "../vendor/dagre/dagre.esm.js";
import { card, toneOf } from "./basics.js";
import { edgeViews, LABEL_FONT, labelSize, layersOf, linksOf } from "./edges.js";

const [LEAST_WIDTH, HEIGHT, MARGIN] = [132, 44, 8];
const JOINT = 1; // The breadth of a trunk where it passes a layer.
const LONGEST_PROGRESS = "×9 · 59 min 59 s · $9.99";
// `point` turns a position across and along the flow into x and y, and back.
const DOWN = { gap: 16, run: 34, point: (across, along) => [across, along] };
const SIDEWAYS = { gap: 12, run: 56, point: (across, along) => [along, across] };
const SMALLEST_SCALE = 0.72;
const HALF_PAGE = 720;
const KINDS = { forward: "then", retry: "retry", escalate: "escalate" };
const SIDES = { retry: -1, forward: 0, escalate: 1 };
const MARKS = {
  good: "M-5 0l3.5 3.5L5-4",
  bad: "M-4-4l8 8m0-8l-8 8",
  wait: "M-2.5-4.5v9m5-9v9",
  doubt: "M-3-3a3 3 0 1 1 3 3v1.5M0 5v.1",
  busy: "M0-6a6 6 0 1 1-6 6",
  idle: "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
};

const ruler = new OffscreenCanvas(1, 1).getContext("2d");
let last = {};

/** Nodes are `{name, layer, about, approval, href, state?}`, and arrows a page's edges. A live update moves nothing. */
export function drawGraph(nodes, arrows, selected) {
  const shape = JSON.stringify([nodes.map((node) => [node.name, node.layer, !node.state && node.about]), arrows]);
  if (last.shape !== shape) last = { shape, drawing: narrowest(nodes, withoutBypasses(arrows)) };
  const { width, height, nodeWidth, places, routes, way } = last.drawing;
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const style = `width: clamp(${width * SMALLEST_SCALE}px, 100%, ${width}px)`;
  const svg = h(
    "svg.graph",
    { viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}`, style, role: "group", "aria-label": "Nodes" },
    h("defs", Object.keys(KINDS).map(arrowhead)),
    edgeViews(routes, way, selected),
    places.map(({ name, x, y }) => nodeView(byName.get(name), way.point(x, y), nodeWidth, selected)),
  );
  const kinds = Object.keys(KINDS).filter((kind) => routes.some((route) => route.kind === kind));
  const approvals = nodes.some((node) => node.approval) && approvalLegend();
  return { wide: width > HALF_PAGE, view: card("Graph", h("div.canvas", svg), kinds.map(legend), approvals) };
}

/** Drawn, an edge from before `accept` to after it would look like a way around it, though its target waits for both. */
function withoutBypasses(arrows) {
  const isPlain = ({ kind, when }) => kind === "forward" && !when.length;
  const plain = arrows.filter(isPlain);
  const before = new Set(plain.filter((each) => each.target === "accept").map((each) => each.source));
  const after = new Set(plain.filter((each) => each.source === "accept").map((each) => each.target));
  return arrows.filter((each) => !(isPlain(each) && before.has(each.source) && after.has(each.target)));
}

function measurer(font) {
  const family = getComputedStyle(document.body).fontFamily;
  return (text) => {
    ruler.font = `${font} ${family}`;
    return Math.ceil(ruler.measureText(text).width);
  };
}

function narrowest(nodes, arrows) {
  const layers = layersOf(nodes, arrows);
  const [nameWidth, aboutWidth, labelWidth] = ["600 13px", "11.5px", LABEL_FONT].map(measurer);
  const needed = ({ name, about, state }) =>
    Math.max(nameWidth(name), aboutWidth(state ? LONGEST_PROGRESS : about)) + (state ? 44 : 26);
  const nodeWidth = Math.max(LEAST_WIDTH, ...nodes.map(needed));
  const links = linksOf(arrows, layers).map((link) => ({ ...link, size: labelSize(link.lines, labelWidth) }));
  const down = arrange(layers, links, nodeWidth, DOWN);
  const leastSideways = new Set(layers.values()).size * (nodeWidth + SIDEWAYS.run);
  if (down.width <= Math.max(HALF_PAGE, leastSideways)) return down;
  const sideways = arrange(layers, links, nodeWidth, SIDEWAYS);
  return sideways.width < down.width ? sideways : down;
}

/** dagre always works downwards here, and gets each link pointing down, so that a retry never reorders the flow. */
function arrange(layers, links, nodeWidth, way) {
  const [breadth, length] = way.point(nodeWidth, HEIGHT);
  const graph = new Graph({ multigraph: true });
  const ids = new Map(); // dagre keys plain objects by id, so a name such as "constructor" cannot be one.
  const add = (name, layer, width) => {
    ids.set(name, `n${ids.size}`);
    graph.setNode(ids.get(name), { layer, width, height: length });
  };
  for (const [name, layer] of layers) add(name, layer, breadth);
  for (const { to, layer } of links) if (!ids.has(to)) add(to, layer, JOINT);
  const edges = links.map(({ from, to, kind, step, size, lines }, index) => {
    const [width, height] = way.point(...size);
    const ends = (step < 0 ? [to, from] : [from, to]).map((end) => ids.get(end));
    const edge = { width: step ? width : Math.max(width, 24), height, labelpos: "c" };
    graph.setEdge(...ends, edge, `e${index}`);
    // dagre lines a node up with its median neighbour, whatever the weights. Copies keep the flow and trunks straight.
    const straight = !lines.length && (layers.has(from) ? kind === "forward" && layers.has(to) : !layers.has(to));
    if (straight) for (const copy of "ab") graph.setEdge(...ends, { ...edge }, `${copy}${index}`);
    return edge;
  });
  // The plan's layers save the slowest stage. Odd ranks are for labels, and dagre adds a root of its own.
  const ranker = (ranked) => ranked.nodes().forEach((id) => (ranked.node(id).rank = 2 * (graph.node(id)?.layer ?? 0)));
  const customOrder = (ranked, order) => orderRanks(ranked, order, [...layers.keys()].map((name) => ids.get(name)));
  layout(graph.setGraph({ nodesep: way.gap, edgesep: 0, ranksep: way.run, ranker }), { customOrder });
  const placeOf = (name) => ({ name, ...graph.node(ids.get(name)) });
  const routes = links.map((link, index) => routeOf(link, edges[index], placeOf(link.from), placeOf(link.to)));
  const places = [...layers.keys()].map(placeOf).sort((a, b) => a.y - b.y || a.x - b.x);
  const size = way.point(graph.graph().width, graph.graph().height);
  const [width, height] = size.map((each) => Math.max(each, 0) + 2 * MARGIN);
  return { width, height, nodeWidth, places, routes, way };
}

/** dagre's search for fewer crossings also reverses nodes to no gain, so its order is taken only if it has fewer. */
function orderRanks(graph, order, planned) {
  order(graph, { disableOptimalOrderHeuristic: true });
  const listed = graph.nodes().map((id) => [graph.node(id), graph.node(id).order]);
  const before = crossings(graph);
  if (before) order(graph, {});
  if (crossings(graph) >= before) for (const [node, place] of listed) node.order = place;
  mirrorIfBackwards(graph, planned);
}

/** A mirror image has the same crossings, so take the one with more nodes in the order of `planned`, a list of ids. */
function mirrorIfBackwards(graph, planned) {
  const ranksOf = (ids) => Map.groupBy(ids.map((id) => graph.node(id)), (node) => node.rank).values();
  let agreement = 0;
  for (const rank of ranksOf(planned)) {
    rank.slice(1).forEach((node, index) => (agreement += Math.sign(node.order - rank[index].order)));
  }
  if (agreement >= 0) return;
  for (const rank of ranksOf(graph.nodes())) for (const node of rank) node.order = rank.length - 1 - node.order;
}

function crossings(graph) {
  const lines = graph.edges().map(({ v, w }) => [graph.node(v), graph.node(w)]);
  let found = 0;
  for (const rank of Map.groupBy(lines, ([from]) => from.rank).values()) {
    for (const [a, b] of rank) found += rank.filter(([c, d]) => a.order < c.order && b.order > d.order).length;
  }
  return found;
}

/** Forward links meet a node in the middle, and the others on the side that they come from. */
function routeOf(link, edge, from, to) {
  const stop = (across, along, length) => ({ across, along, length });
  const middle = stop(edge.x, edge.y, edge.height);
  if (!link.step) return { ...link, middle, stops: [stop(from.x + from.width / 2, from.y, 0)] };
  const port = (place, other) => {
    const towards = (link.lines.length ? edge.x : other.x) - place.x;
    const inLine = Math.abs(towards) < (link.lines.length ? JOINT : other.width);
    const side = inLine || link.kind === "forward" ? SIDES[link.kind] : Math.sign(towards);
    return stop(place.x + (side * (place.width - JOINT)) / 3, place.y, place.height);
  };
  return { ...link, middle, stops: [port(from, to), ...(link.lines.length ? [middle] : []), port(to, from)] };
}

function nodeView({ name, about, approval, state, href }, [x, y], width, selected) {
  const outline = (kind, by) =>
    h(`rect.${kind}`, { x: -by, y: -by, width: width + 2 * by, height: HEIGHT + 2 * by, rx: 8 + by });
  const [tone, left] = [toneOf(state ?? ""), state ? 32 : 12];
  const label = [name, state && words(state), about, approval && "needs approval"].filter(Boolean).join(", ");
  const props = {
    key: name,
    href,
    class: tone,
    "data-node": name,
    "data-state": state,
    "aria-label": label,
    "aria-current": name === selected && "true",
  };
  return h(
    "a.node",
    props,
    h("title", label),
    h(
      "g",
      { transform: `translate(${x - width / 2} ${y - HEIGHT / 2})` },
      outline("ring", 2.5),
      outline("box", 0),
      state &&
        h(
          "g",
          { transform: `translate(17 ${HEIGHT / 2})` },
          h("path.mark", { d: state === "skipped" ? "M-4 0h8" : MARKS[tone] }),
        ),
      h("text.name", { x: left, y: 19 }, name),
      h("text.about", { x: left, y: 34 }, about),
      approval && h("g.approval", { transform: `translate(${width - 4} 4)` }, person()),
    ),
  );
}

const person = () => [h("circle", { r: 9 }), h("path", { d: "M0-5a2.5 2.5 0 1 0 .01 0M-4.5 5a4.5 4 0 0 1 9 0z" })];

function approvalLegend() {
  const sample = h("svg.approval", { width: 18, height: 18, viewBox: "-9 -9 18 18", "aria-hidden": "true" }, person());
  return h("span.legend", sample, "needs approval");
}

function arrowhead(kind) {
  const size = { markerWidth: 7, markerHeight: 7, refX: 1, refY: 3.5, markerUnits: "userSpaceOnUse" };
  return h(
    "marker",
    { id: `arrow-${kind}`, class: kind, orient: "auto", ...size },
    h("path", { d: "M0 0l7 3.5L0 7z" }),
  );
}

function legend(kind) {
  const sample = h(
    "svg",
    { width: 24, height: 6, "aria-hidden": "true" },
    h("path.edge", { class: kind, d: "M1 3h23" }),
  );
  return h("span.legend", sample, KINDS[kind]);
}
