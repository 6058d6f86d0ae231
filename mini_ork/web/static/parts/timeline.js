// Each attempt as a bar. Time in which nothing ran, as when a run waits for a person, is left out.

import { choosing } from "../address.js";
import { h } from "../dom.js";
import { duration, money } from "../format.js";
import { card, toneOf } from "./basics.js";

export function timelineView(attempts) {
  if (!attempts.length) return card("Timeline", h("p.body.muted", "No node has started yet."));
  const { placed, length } = withoutPauses(attempts);
  const rows = [...Map.groupBy(placed, (each) => each.node)].map(([node, rounds]) =>
    rowView(node, rounds, length || 1),
  );
  const axis = h(
    "div",
    h("span"),
    h("span.axis", h("span", "0"), h("span", duration(length / 2)), h("span", duration(length))),
    h("span"),
  );
  return card("Timeline", h("div.body.bars", rows, axis), h("span.legend", "pauses left out"));
}

export function withoutPauses(attempts) {
  let [end, paused] = [0, 0];
  const placed = attempts
    .toSorted((a, b) => a.started_at - b.started_at)
    .map((each) => {
      paused += Math.max(each.started_at - end, 0);
      end = Math.max(end, each.started_at + each.seconds);
      return { ...each, offset: each.started_at - paused };
    });
  return { placed, length: end - paused };
}

function rowView(node, rounds, length) {
  const bar = ({ round, state, offset, seconds, cost_usd }) => {
    const title = `Round ${round}: ${state}, ${duration(seconds)}, ${money(cost_usd)}`;
    const style = `left: ${(100 * offset) / length}%; width: ${(100 * seconds) / length}%`;
    return h("span.bar", { key: round, class: toneOf(state), role: "img", "aria-label": title, title, style });
  };
  return h(
    "div",
    { key: node },
    h("a.label", { href: choosing({ node }) }, node),
    h("span.track", rounds.map(bar)),
    h("span.amount", duration(rounds.reduce((total, each) => total + each.seconds, 0))),
  );
}
