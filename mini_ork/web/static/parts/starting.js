// The dialog that starts a run.

import { link } from "../address.js";
import { page, post } from "../api.js";
import { h } from "../dom.js";
import { asText } from "../format.js";
import { problemView, prose } from "./basics.js";
import { ask, inform } from "./dialog.js";
import { draftBox, dropDraft } from "./drafts.js";

const LAST_RECIPE = "mini-ork.recipe";
const PARAMETER = "parameter.";
const FORMS = { array: "Write a list as `[a, b]`.", object: "Write it as `{name: value}`." };

export function askToStart(recipe = localStorage.getItem(LAST_RECIPE)) {
  page("recipes").then(
    ({ recipes }) => ask({ title: "New run", content: fields(recipes, recipe), verb: "Start", doing: "Starting…", act: start }),
    (problem) => inform("New run", problemView(problem)),
  );
}

function fields(listed, wanted) {
  const recipes = listed.filter((each) => !each.shadowed);
  const chosen = recipes.find(({ name }) => name === wanted) ?? recipes[0];
  const options = recipes.map((each) => h("option", { selected: each === chosen }, each.name));
  const placeholder = "What should be done, and how will you know that it is?";
  return [
    h("label", "Recipe", h("select", { name: "recipe", onchange: showChosen }, options)),
    recipes.map((each) => recipeFields(each, each === chosen)),
    h("label", "Kickoff", draftBox("kickoff", { name: "kickoff", rows: 7, placeholder })),
  ];
}

/** Each recipe's fields stay in the form, so that what was typed outlives a look at another recipe. */
function recipeFields({ name, description, problem, parameters }, chosen) {
  const inputs = problem ? [] : Object.entries(parameters).map(parameterField);
  return h(
    "fieldset.recipe-fields",
    { key: name, name, disabled: !chosen },
    h("p.muted", description),
    problem && h("p.notice.bad", problem),
    inputs,
    inputs.length > 0 && h("p.hint", "With these, a kickoff is optional."),
  );
}

function showChosen({ target }) {
  for (const each of target.form.querySelectorAll(".recipe-fields")) each.disabled = each.name !== target.value;
}

/** An empty field is not sent, so the kickoff's front matter or the default decides. */
function parameterField([name, schema]) {
  const choices = schema.enum ?? (schema.type === "boolean" && [true, false]);
  const unset = "default" in schema ? `Default: ${asText(schema.default) || "empty"}` : "Required";
  const props = { name: PARAMETER + name };
  const option = (value) => h("option", { value: asText(value) }, asText(value));
  const control = choices
    ? h("select", props, h("option", { value: "" }, unset), choices.map(option))
    : h("input", { ...props, placeholder: unset, autocomplete: "off" });
  const hint = [schema.description, FORMS[schema.type]].filter(Boolean).join(" ");
  return h("div", h("label", name, control), hint && h("p.hint", prose(hint)));
}

async function start({ recipe, kickoff, ...others }) {
  const typed = Object.entries(others).filter(([, text]) => text.trim());
  const parameters = Object.fromEntries(typed.map(([name, text]) => [name.slice(PARAMETER.length), text]));
  const { run_id } = await post("runs", { recipe, kickoff, parameters });
  localStorage.setItem(LAST_RECIPE, recipe);
  dropDraft("kickoff");
  location.assign(link("runs", run_id));
}
