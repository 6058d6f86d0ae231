// The lines of a graph: straight through each layer, and curved between them.

import { h } from "../dom.js";

const ARROW = 6;

export const centre = (place, way) => place.layer * (way.length + way.run) + way.length / 2;

/** A stretch that edges share is drawn once, or its dashes would fill each other's gaps. The selected node's go first. */
export function edgeViews(routes, way, selected) {
  const isFaint = ({ edge }) =>
    Boolean(selected) && edge.kind !== "forward" && edge.from !== selected && edge.to !== selected;
  const drawn = new Set();
  const isNew = (kind, stretch) => !drawn.has(kind + stretch) && drawn.add(kind + stretch);
  return routes
    .toSorted((a, b) => isFaint(a) - isFaint(b))
    .map((route) => {
      const { edge, stops } = route;
      const all = stops[0].layer === stops.at(-1).layer ? [detour(stops, way)] : stretches(stops, edge.kind, way);
      const own = all.filter((stretch) => isNew(edge.kind, stretch));
      const props = { d: own.join(""), "marker-end": own.at(-1) === all.at(-1) && `url(#arrow-${edge.kind})` };
      return h(
        "path.edge",
        { ...props, class: `${edge.kind}${isFaint(route) ? " faint" : ""}` },
        h("title", `${edge.from} → ${edge.to}: ${edge.about}`),
      );
    });
}

function stretches(stops, kind, way) {
  const half = (Math.sign(stops.at(-1).layer - stops[0].layer) * way.length) / 2;
  const across = (stop, other) => stop.across + (stop.node ? port(kind, other.across - stop.across) * way.port : 0);
  return stops.slice(1).map((to, index) => {
    const from = stops[index];
    const [a, b, start, end] = [across(from, to), across(to, from), centre(from, way) + half, centre(to, way) - half];
    const [middle, landing] = [(start + end) / 2, end - (to.node ? Math.sign(half) * ARROW : 0)];
    const through = `M${way.point(a, from.node ? start : start - 2 * half)}L${way.point(a, start)}`;
    return `${through}C${way.point(a, middle)} ${way.point(b, middle)} ${way.point(b, landing)}`;
  });
}

/** Forward edges meet a node in the middle, and the others on the side that they come from. */
function port(kind, towards) {
  if (kind === "forward") return 0;
  return Math.abs(towards) > 20 ? Math.sign(towards) : { retry: -1, escalate: 1 }[kind];
}

/** From a node to itself, or to another in its layer. */
function detour([from, to], way) {
  const [a, b, side] = [from.across + way.port, to.across + way.port / 2.5, centre(from, way) + way.length / 2];
  return `M${way.point(a, side)}C${way.point(a, side + 26)} ${way.point(b, side + 26)} ${way.point(b, side + ARROW)}`;
}
