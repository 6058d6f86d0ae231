// The one modal dialog. The browser keeps focus inside it, and closes it on Escape unless its action is under way.

import { h, holdFocus, render } from "../dom.js";
import { reload } from "../signals.js";
import { problemView } from "./basics.js";

const dialog = document.getElementById("dialog");
let opened = 0;
let working = false;
let origin = []; // What had the focus before, and its ancestors.

dialog.addEventListener("cancel", (event) => working && event.preventDefault());
dialog.onclose = () => {
  if (working) dialog.showModal(); // A browser lets a second Escape through.
  else if (!dialog.open && !document.getElementById("app").contains(document.activeElement)) {
    holdFocus(origin.find((each) => each.isConnected) ?? document.querySelector("main"));
  }
};

const close = () => dialog.close();
const lineage = (element) => (element && element !== document.body ? [element, ...lineage(element.parentElement)] : []);

function draw(title, content, buttons, { onsubmit, progress } = {}) {
  const form = h(
    "form.stack",
    { key: opened, onsubmit },
    h("h2", { id: "dialog-title" }, title),
    content,
    h("div.row", h("span.grow.working", { role: "status" }, progress && [h("progress"), progress]), buttons),
  );
  working = Boolean(progress);
  render(dialog, form);
  if (dialog.open) return;
  origin = lineage(document.activeElement);
  dialog.showModal();
}

export function inform(title, content) {
  opened++;
  draw(title, content, h("button", { type: "button", onclick: close }, "Close"));
}

/**
 * `act` gets the form's fields. Until it ends, the dialog shows `doing` and cannot be left.
 * If it is refused, the dialog stays, with the reason and all that was typed.
 */
export function ask({ title, content, verb, doing = "Working…", danger, act }) {
  const mine = ++opened;
  const show = ({ busy, problem }) => {
    const cancel = !busy && h("button", { type: "button", onclick: close }, "Cancel");
    const submit = h("button.primary", { class: danger && "danger", "aria-disabled": busy && "true" }, verb);
    const onsubmit = (event) => {
      event.preventDefault();
      if (!busy) attempt(Object.fromEntries(new FormData(event.target)));
    };
    draw(title, [content, problem && problemView(problem)], [cancel, submit], { onsubmit, progress: busy && doing });
  };
  const attempt = async (fields) => {
    show({ busy: true });
    try {
      await act(fields);
      if (mine !== opened) return;
      working = false;
      close();
    } catch (problem) {
      if (mine === opened) show({ problem });
      else inform(title, problemView(problem));
    } finally {
      reload();
    }
  };
  show({});
}
