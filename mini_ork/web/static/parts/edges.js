// The lines of a graph. Edges that say the same of one target join into a trunk, so ten escalations are one line.

import { h } from "../dom.js";
import { count } from "../format.js";

const ARROW = 6;
const LINE_HEIGHT = 14;
const LABEL_LINE = /\S.{0,27}(?=\s|$)|\S{1,28}/g;
export const LABEL_FONT = "11px";

/** Each node's layer, with no gaps. Of two nodes in one layer that an arrow joins, the later moves down. */
export function layersOf(nodes, arrows) {
  const depths = [...new Set(nodes.map((node) => node.layer))].sort((a, b) => a - b);
  const into = Map.groupBy(arrows, (arrow) => arrow.target);
  const outOf = Map.groupBy(arrows, (arrow) => arrow.source);
  const layers = new Map();
  for (const { name, layer } of nodes) {
    const ends = [...(into.get(name) ?? []), ...(outOf.get(name) ?? [])].flatMap((each) => [each.source, each.target]);
    layers.set(name, Math.max(depths.indexOf(layer), ...ends.map((end) => (layers.get(end) ?? -1) + 1)));
  }
  return layers;
}

/** Cuts arrows into links between neighbouring layers. An end is a node's name, or the id of a joint in a trunk. */
export function linksOf(arrows, layers) {
  const links = new Map();
  for (const arrow of arrows) {
    const { source, target } = arrow;
    const [kind, label] = [arrow.kind === "repeat" ? "retry" : arrow.kind, labelOf(arrow)];
    const step = Math.sign(layers.get(target) - layers.get(source));
    let [from, layer] = [source, layers.get(source)];
    do {
      layer += step;
      const to = layer === layers.get(target) ? target : JSON.stringify([kind, label, target, layer]);
      const id = JSON.stringify([from, to, kind, label]);
      if (!links.has(id)) links.set(id, { from, to, layer, step, kind, label, target, sources: new Set(), lines: [] });
      links.get(id).sources.add(source);
      from = to;
    } while (from !== target);
  }
  placeLabels([...links.values()].filter((link) => link.to === link.target));
  return [...links.values()];
}

/** A label stands where its link arrives. Retries of one node that all say the same say it once, on the busiest. */
function placeLabels(arrivals) {
  for (const links of Map.groupBy(arrivals, ({ kind, target }) => `${kind} ${target}`).values()) {
    const agree = links.every(({ kind, label }) => kind === "retry" && label === links[0].label);
    const labelled = agree ? links.toSorted((a, b) => b.sources.size - a.sources.size).slice(0, 1) : links;
    for (const link of labelled) link.lines = link.label.split("\n").flatMap((part) => part.match(LABEL_LINE) ?? []);
  }
}

function labelOf({ kind, rounds, condition }) {
  const test = condition ? `if ${condition}` : kind === "repeat" && "if it passes";
  return [test, rounds !== null && `at most ${count(rounds, "round")}`].filter(Boolean).join(",\n");
}

export function labelSize(lines, widthOf) {
  return lines.length ? [Math.max(...lines.map(widthOf)) + 8, lines.length * LINE_HEIGHT + 2] : [0, 0];
}

/** A route is a link with its `stops`, each `{across, along, length}`: a line runs straight through each one's length. */
export function edgeViews(routes, way, selected) {
  const classOf = ({ kind, sources, target }) =>
    selected && kind !== "forward" && target !== selected && !sources.has(selected) ? `${kind} faint` : kind;
  const line = (route) =>
    h(
      "path.edge",
      {
        class: classOf(route),
        d: pathOf(route, way),
        "marker-end": route.to === route.target && `url(#arrow-${route.kind})`,
      },
      h("title", `${route.kind} to ${route.target}${route.label && `, ${route.label}`}`),
    );
  const label = (route) => labelView(route, way, classOf(route));
  return [routes.map(line), routes.filter((route) => route.lines.length).map(label)];
}

function pathOf({ stops, from, to, target, sources, step: heading }, way) {
  if (!heading) return loopOf(stops, way);
  const edgeOf = (stop, side) => stop.along + (side * heading * stop.length) / 2;
  const curves = stops.slice(1).map((stop, index) => {
    const before = stops[index];
    const end = edgeOf(stop, -1) - (stop === stops.at(-1) && to === target ? heading * ARROW : 0);
    const middle = (edgeOf(before, 1) + end) / 2;
    // A joint's length is drawn by the one link that leaves it, or dashes would fill each other's gaps.
    const through = index > 0 || !sources.has(from) ? `L${way.point(before.across, edgeOf(before, 1))}` : "";
    return `${through}C${way.point(before.across, middle)} ${way.point(stop.across, middle)} ${way.point(stop.across, end)}`;
  });
  return `M${way.point(stops[0].across, edgeOf(stops[0], sources.has(from) ? 1 : -1))}${curves.join("")}`;
}

/** From a node's side back to it. */
function loopOf([{ across, along }], way) {
  const at = (out, by) => way.point(across + out, along + by);
  return `M${at(0, 10)}C${at(26, 14)} ${at(26, -12)} ${at(ARROW, -10)}`;
}

function labelView({ lines, middle, size: [width, height] }, way, kind) {
  const [x, y] = way.point(middle.across, middle.along);
  return h(
    "g.edge-label",
    { class: kind, transform: `translate(${x} ${y - height / 2})` },
    h("rect", { x: -width / 2, width, height, rx: 4 }),
    h(
      "text",
      lines.map((line, index) => h("tspan", { x: 0, y: (index + 1) * LINE_HEIGHT - 2 }, `${line} `)),
    ),
  );
}
