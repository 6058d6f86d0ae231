// What is shown lives in the address, `#/SECTION/ID?CHOICES`, so Back, reload and a second tab all work.

import { query } from "./api.js";

export function here() {
  const [, section, id = "", search] = location.hash.match(/^#\/(\w+)(?:\/([^?]*))?(?:\?(.*))?$/) ?? [];
  const decoded = new URLSearchParams(`id=${id}`).get("id");
  return { section: section ?? "runs", id: decoded, choices: Object.fromEntries(new URLSearchParams(search)) };
}

export const link = (section, id, choices = {}) =>
  `#/${section}${id ? `/${encodeURIComponent(id)}` : ""}${query(choices)}`;

/** This page, with other choices. */
export function choosing(changes) {
  const { section, id, choices } = here();
  return link(section, id, { ...choices, ...changes });
}

/** Names this entry of the tab's history, and names it the same when Back returns to it. */
export function historyEntry() {
  if (!history.state?.entry) history.replaceState({ entry: Math.random() }, "");
  return history.state.entry;
}
