// Text that was typed and not yet sent. It outlives a change of page, a closed dialog and a reload.

import { h } from "../dom.js";

const keyOf = (name) => `mini-ork.draft.${name}`;

export const draft = (name) => sessionStorage.getItem(keyOf(name)) ?? "";
export const dropDraft = (name) => sessionStorage.removeItem(keyOf(name));

export function draftBox(name, props) {
  const oninput = (event) => sessionStorage.setItem(keyOf(name), event.target.value);
  return h("textarea", { ...props, value: draft(name), oninput, onkeydown });
}

function onkeydown(event) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
}
