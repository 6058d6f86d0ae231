// The recipes that can be run here.

import { link } from "../address.js";
import { page } from "../api.js";
import { h } from "../dom.js";
import { badge, heading, table } from "../parts/basics.js";
import { askToStart } from "../parts/starting.js";

export const load = () => page("recipes");
export const heeds = () => false;

export const view = ({ recipes }) => [
  heading("Recipes"),
  h(
    "div.card",
    table(recipes, (recipe) => recipe.path, [
      ["Recipe", summary, "main"],
      ["From", (recipe) => [recipe.origin, " ", recipe.shadowed && badge("shadowed")]],
      [
        "",
        ({ name, shadowed, problem }) =>
          problem
            ? h("span.badge.bad", "invalid")
            : !shadowed && h("button", { "aria-label": `Run ${name}`, onclick: () => askToStart(name) }, "Run"),
      ],
    ]),
  ),
];

const summary = ({ name, shadowed, description, problem }) => [
  shadowed ? name : h("a", { href: link("recipes", name) }, name),
  h("p", problem ?? description),
];
