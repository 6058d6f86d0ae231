// The dialog that starts a run.

import { link } from "../address.js";
import { page, post } from "../api.js";
import { h } from "../dom.js";
import { problemView } from "./basics.js";
import { ask, inform } from "./dialog.js";
import { draftBox, dropDraft } from "./drafts.js";

const LAST_RECIPE = "mini-ork.recipe";

export function askToStart(recipe = localStorage.getItem(LAST_RECIPE)) {
  page("recipes").then(
    ({ recipes }) => ask({ title: "New run", content: fields(recipes, recipe), verb: "Start", act: start }),
    (problem) => inform("New run", problemView(problem)),
  );
}

function fields(recipes, chosen) {
  const options = recipes
    .filter((each) => !each.shadowed)
    .map(({ name }) => h("option", { selected: name === chosen }, name));
  const placeholder = "What should be done, and how will you know that it is?";
  return [
    h("label", "Recipe", h("select", { name: "recipe" }, options)),
    h("label", "Kickoff", draftBox("kickoff", { name: "kickoff", rows: 9, required: true, placeholder })),
  ];
}

async function start(choices) {
  const { run_id } = await post("runs", choices);
  localStorage.setItem(LAST_RECIPE, choices.recipe);
  dropDraft("kickoff");
  location.assign(link("runs", run_id));
}
