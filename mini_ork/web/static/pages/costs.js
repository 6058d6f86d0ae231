// What model calls have cost.

import { page } from "../api.js";
import { h } from "../dom.js";
import { count, money, number } from "../format.js";
import { card, chooser, empty, facts, heading } from "../parts/basics.js";

const SPANS = { 1: "today", 7: "7 days", 30: "30 days", 90: "90 days" };
const ADVICE = "Each model call is recorded with its tokens and price, and is added up here by day, lane and recipe.";

export const load = ({ choices: { days } }) => page("costs", { days });

export function view(data) {
  const top = heading("Costs", chooser("pills", "days", `${data.days}`, SPANS));
  const span = data.days === 1 ? "today" : `in ${count(data.days, "day")}`;
  if (!data.total.calls) return [top, h("div.card", empty(`No model calls ${span}`, ADVICE))];
  return [
    top,
    figures(data),
    data.days > 1 && card("By day", daily(data)),
    h("div.split", card("By lane", shares(data.by_lane)), card("By recipe", shares(data.by_recipe))),
  ];
}

function figures({ days, today_usd, total }) {
  return h(
    "div.card.figures",
    h(
      "div.body.stack.tight",
      facts({
        Today: money(today_usd),
        [`Last ${count(days, "day")}`]: days > 1 && money(total.cost_usd),
        Calls: number(total.calls),
        "Failed calls": number(total.failed),
        "Tokens in": number(total.input_tokens),
        "Tokens out": number(total.output_tokens),
      }),
      total.unpriced > 0 && h("p.muted", `The sums leave out ${count(total.unpriced, "call")} with no known price.`),
    ),
  );
}

const told = ({ cost_usd, calls }) => `${money(cost_usd)} · ${count(calls, "call")}`;
const dearest = (totals) => Math.max(...totals.map((each) => each.cost_usd ?? 0)) || 1;

function daily({ days, by_day }) {
  const known = new Map(by_day.map((day) => [day.name, day]));
  const top = roundedUp(dearest(by_day));
  const column = (name) => {
    const day = known.get(name) ?? { cost_usd: 0, calls: 0 };
    const title = `${name}: ${told(day)}`;
    return h(
      "div.column",
      { key: name, title, role: "img", "aria-label": title },
      h("div", { style: `height: ${(100 * day.cost_usd) / top}%` }),
    );
  };
  const names = lastDays(days, by_day.at(-1).name);
  return h(
    "div.body.chart",
    h(
      "div.axis.scale",
      [top, top / 2, 0].map((amount) => h("span", money(amount))),
    ),
    h("div.columns", names.map(column)),
    h("span"),
    h(
      "div.axis",
      [0, days >> 1, -1].map((index) => h("span", names.at(index))),
    ),
  );
}

function roundedUp(amount) {
  const unit = 10 ** Math.floor(Math.log10(amount));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= amount * 0.9999);
}

function lastDays(days, latest) {
  const today = Date.now() - new Date().getTimezoneOffset() * 60_000;
  const end = Math.max(today, Date.parse(latest));
  return Array.from({ length: days }, (_, index) =>
    new Date(end - (days - 1 - index) * 86_400_000).toISOString().slice(0, 10),
  );
}

function shares(totals) {
  const most = dearest(totals);
  const row = (each) =>
    h(
      "div",
      { key: each.name },
      h("span.label", { title: each.name }, each.name),
      h("span.track", each.cost_usd > 0 && h("span.bar.busy", { style: `width: ${(100 * each.cost_usd) / most}%` })),
      h("span.amount", told(each)),
    );
  return h("div.body.bars", totals.map(row));
}
