// A plan's graph in SVG. It runs downwards, unless running sideways makes it narrower.

import { h } from "../dom.js";
import { clip, count, words } from "../format.js";
import { card, toneOf } from "./basics.js";
import { centre, edgeViews } from "./edges.js";
import { arrange } from "./layout.js";

const [WIDTH, HEIGHT, MARGIN] = [156, 44, 6];
const DOWN = { breadth: WIDTH, gap: 16, length: HEIGHT, run: 32, port: 52, point: (across, along) => [across, along] };
const SIDEWAYS = {
  breadth: HEIGHT,
  gap: 12,
  length: WIDTH,
  run: 52,
  port: 14,
  point: (across, along) => [along, across],
};
const SMALLEST_SCALE = 0.72;
const HALF_PAGE = 720;
const KINDS = { forward: "then", retry: "retry", escalate: "escalate" };
const MARKS = {
  good: "M-5 0l3.5 3.5L5-4",
  bad: "M-4-4l8 8m0-8l-8 8",
  wait: "M-2.5-4.5v9m5-9v9",
  doubt: "M-3-3a3 3 0 1 1 3 3v1.5M0 5v.1",
  busy: "M0-6a6 6 0 1 1-6 6",
  idle: "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
};

let last = {};

/** Nodes are `{name, layer, about, approval, state?, href?}`, and arrows a page's edges. A live update moves nothing. */
export function drawGraph(nodes, arrows, selected) {
  const edges = arrows.filter((arrow) => !passesAccept(arrow, arrows)).map(edgeOf);
  const shape = JSON.stringify([nodes.map((node) => [node.name, node.layer]), edges]);
  if (last.shape !== shape) last = { shape, drawing: narrowest(nodes, edges) };
  const { width, height, places, routes, way } = last.drawing;
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const inReadingOrder = places.toSorted((a, b) => a.layer - b.layer || a.across - b.across);
  const style = `width: clamp(${width * SMALLEST_SCALE}px, 100%, ${width}px)`;
  const svg = h(
    "svg.graph",
    { viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}`, style, role: "group", "aria-label": "Nodes" },
    h("defs", Object.keys(KINDS).map(arrowhead)),
    edgeViews(routes, way, selected),
    inReadingOrder.map((place) =>
      nodeView(byName.get(place.node.name), way.point(place.across, centre(place, way)), selected),
    ),
  );
  const kinds = Object.keys(KINDS).filter((kind) => edges.some((edge) => edge.kind === kind));
  const approvals = nodes.some((node) => node.approval) && approvalLegend();
  return { wide: width > HALF_PAGE, view: card("Graph", h("div.canvas", svg), kinds.map(legend), approvals) };
}

/** Drawn, such an edge would look like a way around `accept`, which its target waits for too. */
function passesAccept({ source, target, kind, when }, arrows) {
  const always = (from, to) =>
    arrows.some((each) => each.source === from && each.target === to && each.kind === kind && !each.when.length);
  return kind === "forward" && !when.length && always(source, "accept") && always("accept", target);
}

function edgeOf({ source, target, kind, rounds, when }) {
  const about = [kind, rounds && `at most ${count(rounds, "time")}`, when.length && `when ${when.join(" or ")}`];
  return {
    from: source,
    to: target,
    kind: kind === "repeat" ? "retry" : kind,
    about: about.filter(Boolean).join(", "),
  };
}

function narrowest(nodes, edges) {
  const [down, sideways] = [DOWN, SIDEWAYS].map((way) => {
    const drawing = arrange(nodes, edges, way);
    const [width, height] = way.point(drawing.breadth, drawing.layers * (way.length + way.run) - way.run);
    return { ...drawing, way, width: width + 2 * MARGIN, height: height + 2 * MARGIN };
  });
  return down.width > HALF_PAGE && sideways.width < down.width ? sideways : down;
}

function nodeView({ name, about, approval, state, href }, [x, y], selected) {
  const outline = (kind, by) =>
    h(`rect.${kind}`, { x: -by, y: -by, width: WIDTH + 2 * by, height: HEIGHT + 2 * by, rx: 8 + by });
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
    href ? "a.node" : "g.node",
    props,
    h("title", label),
    h(
      "g",
      { transform: `translate(${x - WIDTH / 2} ${y - HEIGHT / 2})` },
      outline("ring", 2.5),
      outline("box", 0),
      state &&
        h(
          "g",
          { transform: `translate(17 ${HEIGHT / 2})` },
          h("path.mark", { d: state === "skipped" ? "M-4 0h8" : MARKS[tone] }),
        ),
      h("text.name", { x: left, y: 19 }, clip(name, state ? 16 : 19)),
      h("text.about", { x: left, y: 34 }, clip(about, state ? 22 : 25)),
      approval && h("g.approval", { transform: `translate(${WIDTH - 4} 4)` }, person()),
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
