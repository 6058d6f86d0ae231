// A layered drawing. An edge that skips layers gets a bend in each; layers are ordered for few crossings, then spaced.
// Positions run `across` a layer, so the same drawing serves downwards and sideways.

const SWEEPS = 12;
const SIDE = { retry: -1, forward: 0, escalate: 1 };

/** `nodes` have a `name` and a `layer`; `edges` have `from`, `to` and a `kind` of SIDE. */
export function arrange(nodes, edges, { breadth, gap }) {
  const depths = [...new Set(nodes.map((node) => node.layer))].sort((a, b) => a - b);
  const places = new Map(nodes.map((node) => [node.name, place(depths.indexOf(node.layer), breadth + gap, 0, node)]));
  const bends = new Map();
  const routes = edges.map((edge) => ({ edge, stops: route(edge, places, bends) }));
  const layers = depths.map(() => []);
  for (const each of [...places.values(), ...bends.values()]) layers[each.layer].push(each);
  const ordered = untangle(layers.map((layer) => layer.sort((a, b) => a.side - b.side)));
  return { places: [...places.values()], routes, layers: layers.length, breadth: spread(ordered) };
}

const place = (layer, room, side, node) => ({ layer, room, side, node, above: new Map(), below: new Map() });

/** Edges of one kind into one node share their bends, so ten escalations make one trunk. */
function route(edge, places, bends) {
  const [from, to] = [places.get(edge.from), places.get(edge.to)];
  const step = Math.sign(to.layer - from.layer);
  const stops = [from];
  for (let layer = from.layer + step; layer !== to.layer; layer += step) {
    const key = `${edge.kind} ${layer} ${edge.to}`;
    if (!bends.has(key)) bends.set(key, place(layer, 18, SIDE[edge.kind]));
    stops.push(bends.get(key));
  }
  stops.push(to);
  if (step) stops.slice(1).forEach((stop, index) => link(stops[index], stop, edge.kind));
  return stops;
}

/** The pull keeps the main flow and the trunks straight, and lets the rest give way. */
function link(one, other, kind) {
  const [upper, lower] = one.layer < other.layer ? [one, other] : [other, one];
  const [flow, trunk] = [kind === "forward" && one.node && other.node, !one.node && !other.node];
  const pull = Math.max(upper.below.get(lower) ?? 0, flow ? 1 : trunk ? 0.3 : kind === "forward" ? 0.02 : 0.002);
  upper.below.set(lower, pull);
  lower.above.set(upper, pull);
}

function untangle(layers) {
  layers.forEach(rank);
  let best = { layers: layers.map((layer) => [...layer]), crossings: crossings(layers) };
  for (let sweep = 0; sweep < SWEEPS && best.crossings; sweep++) {
    const [order, side] = sweep % 2 ? [layers.toReversed(), "below"] : [layers, "above"];
    for (const layer of order) sortTowards(layer, side);
    layers.forEach(swapNeighbours);
    const now = crossings(layers);
    if (now < best.crossings) best = { layers: layers.map((layer) => [...layer]), crossings: now };
  }
  return best.layers;
}

const rank = (layer) => layer.forEach((each, index) => (each.rank = (index + 0.5) / layer.length));
const sum = (values) => values.reduce((total, value) => total + value, 0);

function sortTowards(layer, side) {
  const centre = (each) => sum([...each[side].keys()].map((other) => other.rank)) / each[side].size || each.rank;
  const centres = new Map(layer.map((each) => [each, centre(each)]));
  rank(layer.sort((a, b) => centres.get(a) - centres.get(b)));
}

function swapNeighbours(layer) {
  const cost = (left, right) => crossed(left, right, "above") + crossed(left, right, "below");
  for (let index = 1; index < layer.length; index++) {
    const [left, right] = [layer[index - 1], layer[index]];
    if (cost(right, left) < cost(left, right)) layer.splice(index - 1, 2, right, left);
  }
  rank(layer);
}

function crossed(left, right, side) {
  let total = 0;
  for (const one of left[side].keys()) for (const other of right[side].keys()) total += one.rank > other.rank;
  return total;
}

function crossings(layers) {
  const within = (layer) =>
    layer.map((left, index) => sum(layer.slice(index + 1).map((right) => crossed(left, right, "below"))));
  return sum(layers.flatMap(within));
}

/** Sets each place's `across`, from zero, and gives the drawing's breadth. */
function spread(layers) {
  const all = layers.flat();
  for (const each of all) each.across = 0;
  for (let sweep = 0; sweep < SWEEPS * 5; sweep++) (sweep % 2 ? layers.toReversed() : layers).forEach(settle);
  all.forEach(snap);
  const start = Math.min(...all.map((each) => each.across - each.room / 2));
  for (const each of all) each.across = Math.round(each.across - start);
  return Math.max(...all.map((each) => each.across + each.room / 2));
}

/** An edge that is nearly straight looks like a mistake. */
function snap(each) {
  const near = [...each.above.keys()].find((other) => Math.abs(other.across - each.across) < 4);
  each.across = (near ?? each).across;
}

/** Moves each place towards its neighbours; those that would overlap move as one block. */
function settle(layer) {
  const blocks = [];
  let taken = 0;
  for (const each of layer) {
    const offset = (taken += each.room) - each.room / 2;
    const pulls = [...each.above, ...each.below, [each, 0.001]];
    const moment = sum(pulls.map(([other, pull]) => (other.across - offset) * pull));
    blocks.push({ members: [[each, offset]], moment, weight: sum(pulls.map(([, pull]) => pull)) });
    while (blocks.length > 1 && shift(blocks.at(-2)) > shift(blocks.at(-1))) blocks.push(join(...blocks.splice(-2)));
  }
  for (const block of blocks) for (const [each, offset] of block.members) each.across = shift(block) + offset;
}

const shift = (block) => block.moment / block.weight;
const join = (a, b) => ({
  members: [...a.members, ...b.members],
  moment: a.moment + b.moment,
  weight: a.weight + b.weight,
});
